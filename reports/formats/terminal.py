# SPDX-License-Identifier: MIT
"""Tables for a terminal."""

import io
from collections.abc import Sequence
from typing import TextIO

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from keytrace.reports.report import Report
from keytrace.reports.table import Table
from keytrace.text import one_line

# Wider than any row, since a verdict cut to fit the window is no verdict.
WIDTH = 100_000


def render(report: Report, tables: Sequence[Table]) -> str:
    text = io.StringIO()
    show(tables, report.summary, text)
    return text.getvalue()


def show(tables: Sequence[Table], summary: str = "", file: TextIO | None = None) -> None:
    """In colour, if the file is a terminal."""
    console = Console(file=file, width=WIDTH, markup=False, emoji=False, highlight=False)
    for table in tables:
        headings = ("\n".join(map(one_line, each.split("\n"))) for each in table.headings)
        grid = rich.table.Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in table.rows:
            cells = (Text(one_line(cell)) for cell in row.cells)
            grid.add_row(*cells, style="bold red" if row.alarming else None)
        console.print(one_line(table.title), style="bold")
        console.print(grid)
        if table.notes:
            console.print("", *map(one_line, table.notes), sep="\n")
        console.print()
    if summary:
        console.print(summary)
