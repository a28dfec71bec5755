# SPDX-License-Identifier: MIT
"""The ways to write bytes as text."""
