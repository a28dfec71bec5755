# SPDX-License-Identifier: MIT
"""What all the other packages speak of: secrets, findings, verdicts and results."""
