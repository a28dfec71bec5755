# SPDX-License-Identifier: MIT
"""AES key schedules: how they are made and stored, and two strategies for finding their keys."""
