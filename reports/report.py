# SPDX-License-Identifier: MIT
"""Merged results, and the tables that are made of them."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

from keytrace.errors import KeytraceError, unknown
from keytrace.reports.comparison import Change, changes_table, compare
from keytrace.reports.detectors import detectors_table, places_table
from keytrace.reports.formats import FORMATS
from keytrace.reports.key_tracing import key_tracing_table
from keytrace.reports.merging import Entry, merge
from keytrace.reports.papers import paper_table, papers
from keytrace.reports.table import Table
from keytrace.scenarios.store.loading import read_results, results_file

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Report:
    """Jupyter shows it, or any one of its tables, as HTML."""

    entries: Sequence[Entry]
    changes: Sequence[Change] | None = None
    """None unless it was compared with a baseline."""

    @cached_property
    def tables(self) -> dict[str, Table]:
        """Those that these cells give any rows."""
        tables = [
            changes_table(self.changes or ()),
            key_tracing_table(self.entries),
            detectors_table(self.entries),
            places_table(self.entries),
            *(paper_table(name, self.entries) for name in papers()),
        ]
        return {table.name: table for table in tables if table.rows}

    def table(self, name: str) -> Table:
        if name not in self.tables:
            raise unknown("table for these results", name, self.tables)
        return self.tables[name]

    def render(self, format: str, tables: Sequence[str] = ()) -> str:
        """As `keytrace report --format` does, with only the named tables if any are named."""
        if format not in FORMATS:
            raise unknown("format", format, FORMATS)
        renderer = import_module(f"keytrace.reports.formats.{FORMATS[format]}")
        names = tables or getattr(renderer, "DEFAULT_TABLES", self.tables)
        return str(renderer.render(self, [self.table(name) for name in names]))

    @property
    def as_expected(self) -> bool:
        return all(entry.cell.as_expected for entry in self.entries)

    @property
    def summary(self) -> str:
        outcomes = Counter(entry.outcome for entry in self.entries)
        judged = len(self.entries) - outcomes["not applicable"]
        text = f"{outcomes.pop('as expected', 0)} of {judged} cells as expected"
        text += "".join(f", {count} {outcome}" for outcome, count in outcomes.items())
        if self.changes is not None:
            changed = len({change.cell for change in self.changes})
            text += f"; {changed or 'none'} changed since the baseline"
        return text

    @property
    def environments(self) -> list[str]:
        machines = (entry.machine for entry in self.entries if entry.cell.applicable)
        return list(dict.fromkeys(filter(None, machines)))

    def _repr_html_(self) -> str:
        from keytrace.reports.formats.html import fragment

        return fragment(self.tables.values(), self.summary)


def load_report(*folders: Place, baseline: Place | Sequence[Place] = ()) -> Report:
    """Merge the results in these folders, and compare them with those in `baseline`."""
    if not folders:
        raise KeytraceError("a report needs at least one folder of results.")
    entries = _load(folders)
    earlier = [baseline] if isinstance(baseline, str | os.PathLike) else baseline
    return Report(entries, compare(_load(earlier), entries) if earlier else None)


def _load(folders: Iterable[Place]) -> list[Entry]:
    files = {path.resolve(): path for path in (results_file(Path(each)) for each in folders)}
    return merge([read_results(path) for path in files.values()])
