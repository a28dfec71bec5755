# SPDX-License-Identifier: MIT
"""Floats to `\\input` into a paper. They need booktabs and graphicx."""

import re
from collections.abc import Iterable, Iterator, Sequence

from keytrace.reports.report import Report
from keytrace.reports.table import Row, Table
from keytrace.text import one_line

# longtable would break pages by itself, but does not work in a paper of two columns.
ROWS_PER_FLOAT = 36
_SPECIAL = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    # After a row's end, these would be taken for its options.
    **{letter: f"{{{letter}}}" for letter in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
}


def render(report: Report, tables: Sequence[Table]) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}", f"% {report.summary}"]
    lines += [f"% {_escape(each)}" for each in report.environments]
    for table in tables:
        for start in range(0, len(table.rows), ROWS_PER_FLOAT):
            lines += ["", *_float(table, start)]
    return "\n".join(lines) + "\n"


def _float(table: Table, start: int) -> Iterator[str]:
    rows = table.rows[start : start + ROWS_PER_FLOAT]
    yield r"\begin{table*}[tp]"
    yield r"\centering\small"
    if start:
        yield rf"\caption{{{_escape(table.title)} (continued)}}"
    else:
        yield rf"\caption{{{_escape(table.title)}}}\label{{tab:{table.name}}}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{@{{}}{'l' * len(table.headings)}@{{}}}}"
    yield from (r"\toprule", _line(map(_heading, table.headings)), r"\midrule")
    yield from map(_row, rows)
    yield from (r"\bottomrule", r"\end{tabular}}")
    if table.notes and start + ROWS_PER_FLOAT >= len(table.rows):
        yield r"\par\smallskip\raggedright\footnotesize"
        yield from (rf"{_escape(note)}\par" for note in table.notes)
    yield r"\end{table*}"
    if start:
        # LaTeX can hold back only so many floats.
        yield r"\clearpage"


def _heading(text: str) -> str:
    lines = r"\\".join(map(_escape, text.split("\n")))
    return rf"\shortstack[l]{{{lines}}}" if "\n" in text else lines


def _row(row: Row) -> str:
    texts = map(_escape, row.cells)
    return _line(rf"\textbf{{{text}}}" if row.alarming else text for text in texts)


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escape(text: str) -> str:
    """In ASCII, since pdflatex stops at a character that its fonts lack."""
    plain = one_line(text).encode("ascii", "backslashreplace").decode()
    return re.sub(r"-(?=-)", "-{}", "".join(_SPECIAL.get(letter, letter) for letter in plain))
