# SPDX-License-Identifier: MIT
"""Builds kernels, modules, programs and firmware, and caches them."""
