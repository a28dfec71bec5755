# SPDX-License-Identifier: MIT
"""Takes a machine's RAM with LiME, in a guest or on hardware."""
