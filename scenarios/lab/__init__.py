# SPDX-License-Identifier: MIT
"""Work on a lab's machines, and on what a device can reach."""
