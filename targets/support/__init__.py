# SPDX-License-Identifier: MIT
"""Code that runs in guests and is no target itself."""
