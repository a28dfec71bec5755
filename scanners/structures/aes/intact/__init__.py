# SPDX-License-Identifier: MIT
"""The scan's strategy: fast, for schedules that are intact or have a few percent of bits wrong."""
