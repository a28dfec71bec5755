# SPDX-License-Identifier: MIT
"""CSV, which holds one table."""

import csv
import io
from collections.abc import Sequence

from keytrace.errors import KeytraceError
from keytrace.reports.report import Report
from keytrace.reports.table import NOT_MEASURED, Table
from keytrace.text import one_line

DEFAULT_TABLES = ("key-tracing",)


def render(report: Report, tables: Sequence[Table]) -> str:
    if len(tables) > 1:
        raise KeytraceError("a CSV file holds one table. Give --table once.")
    text = io.StringIO()
    # Quotes keep a spreadsheet that splits at semicolons from finding a formula behind one.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for cells in (tables[0].headings, *(row.cells for row in tables[0].rows)):
        writer.writerow(map(_inert, cells))
    return text.getvalue()


def _inert(text: str) -> str:
    """After an apostrophe, a spreadsheet shows what it would otherwise compute."""
    text = one_line(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and text != NOT_MEASURED
    return f"'{text}" if is_formula else text
