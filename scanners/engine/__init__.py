# SPDX-License-Identifier: MIT
"""Drives searches over an image, and compiles their hot loops."""
