# SPDX-License-Identifier: MIT
"""What a target's manifest imports."""
