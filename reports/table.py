# SPDX-License-Identifier: MIT
"""The one model of a table, which every format renders."""

from collections.abc import Sequence
from dataclasses import dataclass

NOT_MEASURED = "-"
DISK_MEDIA = ("swap", "hibernation", "disk")


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    alarming: bool = False
    """Only for emphasis: the words must say it too."""


@dataclass(frozen=True)
class Table:
    """All of its text is plain and untrusted. Each format escapes it."""

    name: str
    title: str
    headings: Sequence[str]
    """A line break in one says where a terminal may fold it."""
    rows: Sequence[Row]
    notes: Sequence[str] = ()

    def _repr_html_(self) -> str:
        from keytrace.reports.formats.html import fragment

        return fragment([self])


def size_text(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >> shift:
            return f"{round(size / 2**shift, 1):,g} {unit}"
    return f"{size} bytes"
