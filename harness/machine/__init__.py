# SPDX-License-Identifier: MIT
"""Drives one QEMU guest."""
