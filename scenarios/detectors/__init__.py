# SPDX-License-Identifier: MIT
"""The ways of looking for a secret."""
