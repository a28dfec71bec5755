# SPDX-License-Identifier: MIT
"""Which way of looking caught each leak, and where in the code it happened."""

from collections.abc import Sequence

from keytrace.model.finding import Finding
from keytrace.model.results import CellResult, Checkpoint
from keytrace.model.verdict import worst
from keytrace.reports.merging import Entry
from keytrace.reports.table import DISK_MEDIA, NOT_MEASURED, Row, Table

DETECTORS = {
    "Snapshots": ("ram", "logs", *DISK_MEDIA),
    "Interrupt\nframes": ("saved-registers",),
    "Register\ncheck": ("registers",),
    "Watcher": ("stores",),
}
MOST_LISTED = 8


def detectors_table(entries: Sequence[Entry]) -> Table:
    """Only a watched cell has more than one to compare."""
    rows = [
        Row(
            [
                *(cell.target, cell.state, "caught" if cell.aeskeyfind else "nothing"),
                *(_outcome(cell, media) for media in DETECTORS.values()),
            ]
        )
        for cell in (entry.cell for entry in entries)
        if any(seen.medium == "stores" for seen in cell.checkpoints)
    ]
    headings = ("Target", "State", "aeskeyfind", *DETECTORS)
    return Table("detectors", "What caught each leak", headings, rows)


def _outcome(cell: CellResult, media: tuple[str, ...]) -> str:
    checkpoints = [seen for seen in cell.checkpoints if seen.medium in media]
    if not checkpoints:
        return NOT_MEASURED
    if (verdict := worst(seen.verdict for seen in checkpoints)) != "clean":
        return "caught" if verdict == "leak" else verdict
    return checkpoints[0].reason if media == ("stores",) else "nothing"


def places_table(entries: Sequence[Entry]) -> Table:
    """The instructions and registers behind each leak, where they are known."""
    rows = [
        Row([entry.name, seen.name, place])
        for entry in entries
        for seen in entry.cell.checkpoints
        for place in places(seen)
    ]
    return Table("places", "Where each leak is", ("Cell", "Checkpoint", "Place"), rows)


def places(seen: Checkpoint) -> list[str]:
    findings = longest_at_each_place(seen)
    listed, more = [each.line for each in findings[:MOST_LISTED]], len(findings[MOST_LISTED:])
    return [*listed, *[f"and {more} more places, in results.json"] * bool(more)]


def longest_at_each_place(seen: Checkpoint) -> list[Finding]:
    longest_last = sorted(seen.findings, key=lambda found: found.length or 0)
    longest = {found.where: found for found in longest_last}
    return [longest[where] for where in dict.fromkeys(f.where for f in seen.findings) if where]
