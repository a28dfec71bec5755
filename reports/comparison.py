# SPDX-License-Identifier: MIT
"""What changed between two runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from keytrace.reports.merging import Entry, Identity, identity
from keytrace.reports.table import Row, Table

ABSENT = "absent"


@dataclass(frozen=True)
class Change:
    cell: str
    checkpoint: str
    """Empty if it is the cell's own verdict that changed."""
    before: str
    after: str

    @property
    def outcome(self) -> str:
        """It is unexpected that a leak appears, or that one which the test used to find is gone."""
        if self.before == ABSENT:
            return "as expected"
        if self.after == "clean":
            return "unexpected" if self.before == "leak" else "as expected"
        return "unexpected" if self.after == "leak" else "inconclusive"


def compare(baseline: Sequence[Entry], current: Sequence[Entry]) -> list[Change]:
    old, new = _by_identity(baseline), _by_identity(current)
    mixed = len({entry.scenario for entry in (*baseline, *current)}) > 1
    changes = []
    for key, entry in (old | new).items():
        name = entry.full_name if mixed else entry.name
        before, after = _verdicts(old.get(key)), _verdicts(new.get(key))
        # A cell that leaks either way can still have begun to leak somewhere else.
        for place in before | after if before[""] == after[""] else [""]:
            pair = before.get(place, ABSENT), after.get(place, ABSENT)
            if pair[0] != pair[1]:
                changes.append(Change(name, place, *pair))
    return changes


def _by_identity(entries: Sequence[Entry]) -> dict[Identity, Entry]:
    groups = defaultdict(list)
    for entry in entries:
        groups[identity(entry.cell)].append(entry)
    return {key: max(group, key=_gravity) for key, group in groups.items()}


def _gravity(entry: Entry) -> tuple[bool, ...]:
    """These are different experiments, so one that has a verdict does not settle another."""
    return entry.cell.is_surprise, entry.verdict == "leak", not entry.cell.is_conclusive


def _verdicts(entry: Entry | None) -> dict[str, str]:
    if not entry:
        return {"": ABSENT}
    return {seen.name: seen.verdict for seen in entry.cell.checkpoints} | {"": entry.verdict}


def changes_table(changes: Sequence[Change]) -> Table:
    rows = [
        Row(
            [change.cell, change.checkpoint or "all", change.before, change.after],
            alarming=change.outcome != "as expected",
        )
        for change in changes
    ]
    headings = ("Cell", "Checkpoint", "Before", "After")
    return Table("changes", "Changes since the baseline", headings, rows)
