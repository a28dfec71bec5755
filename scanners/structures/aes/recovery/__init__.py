# SPDX-License-Identifier: MIT
"""The strategy of `recover`: slow, for schedules that decay has taken many of the bits from."""
