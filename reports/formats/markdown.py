# SPDX-License-Identifier: MIT
"""GitHub's Markdown."""

import re
from collections.abc import Iterable, Sequence

from keytrace.reports.report import Report
from keytrace.reports.table import Table
from keytrace.text import one_line

# Markup, and then what GitHub would turn into a link, a mention or an emoji.
_ACTIVE = re.compile(r"[\\`*_\[<>|&~$#@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_LIST_MARK = re.compile(r"^(\d*)((?<!\d)[-+]|(?<=\d)[.)])")


def render(report: Report, tables: Sequence[Table]) -> str:
    blocks = [f"**{report.summary}**"]
    for table in tables:
        lines = [_row(table.headings), "|---" * len(table.headings) + "|"]
        lines += [_row(row.cells, bold=row.alarming) for row in table.rows]
        notes = (_LIST_MARK.sub(r"\1\\\2", _escape(note)) for note in table.notes)
        blocks += [f"## {_escape(table.title)}", "\n".join(lines)]
        blocks.append("\n".join(f"- {note}" for note in notes))
    blocks += [f"Measured with {_escape(each)}." for each in report.environments]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _row(cells: Iterable[str], bold: bool = False) -> str:
    texts = (f"**{text}**" if bold and text else text for text in map(_escape, cells))
    return f"| {' | '.join(texts)} |"


def _escape(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", one_line(text).strip())
