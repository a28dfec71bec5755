# SPDX-License-Identifier: MIT
"""The exit status of every command, by its outcome."""

EXIT_STATUS = {
    **dict.fromkeys(("clean", "as expected", "not applicable", "protected"), 0),
    **dict.fromkeys(("leak", "unexpected", "exposed"), 1),
    "could not run": 2,
    **dict.fromkeys(("inconclusive", "missing", "unknown"), 3),
    "skip this commit": 125,
    "interrupted": 130,
}


def status_of(*outcomes: str) -> int:
    """What was found matters more than a breakdown, and that more than a doubt."""
    return min((EXIT_STATUS[each] for each in outcomes if EXIT_STATUS[each]), default=0)
