# SPDX-License-Identifier: MIT
"""Runs cells."""
