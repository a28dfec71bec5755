# SPDX-License-Identifier: MIT
"""One page that needs no script and no network, and tables alone for Jupyter."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from keytrace.reports.key_tracing import remarks
from keytrace.reports.merging import Entry
from keytrace.reports.report import Report
from keytrace.reports.table import Table, size_text
from keytrace.text import one_line

MOST_FINDINGS = 12


@dataclass
class Matrix:
    """One scenario's cells by target and state, each with its number on the page."""

    states: dict[str, None] = field(default_factory=dict)
    targets: dict[str, dict[str, list[tuple[int, Entry]]]] = field(default_factory=dict)


def render(report: Report, tables: Sequence[Table]) -> str:
    from keytrace.reports import charts

    matrices = defaultdict[str, Matrix](Matrix)
    for number, entry in enumerate(report.entries, start=1):
        matrix = matrices[entry.scenario]
        matrix.states[entry.state] = None
        by_state = matrix.targets.setdefault(entry.cell.target, {})
        by_state.setdefault(entry.state, []).append((number, entry))
    page = _templates().get_template("page.html")
    return page.render(report=report, tables=tables, matrices=matrices, charts=charts)


def fragment(tables: Iterable[Table], summary: str = "") -> str:
    return _templates().get_template("fragment.html").render(tables=tables, summary=summary)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("page")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"size": size_text, "remarks": remarks}
    templates.globals["MOST_FINDINGS"] = MOST_FINDINGS
    return templates


def _visible(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(one_line, value.split("\n")))
    return value
