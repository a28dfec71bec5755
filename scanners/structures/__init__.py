# SPDX-License-Identifier: MIT
"""Finds keys that nobody gave us, by their structure."""
