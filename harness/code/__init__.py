# SPDX-License-Identifier: MIT
"""Reads and names the machine code that a guest runs."""
