# SPDX-License-Identifier: MIT
"""AES key schedules: how they are made, stored, located and repaired."""
