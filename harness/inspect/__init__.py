# SPDX-License-Identifier: MIT
"""Looks inside a running guest."""
