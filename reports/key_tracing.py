# SPDX-License-Identifier: MIT
"""The main table, in the columns of the TRESOR paper's Table 4, with one row for each cell."""

from collections.abc import Callable, Iterator, Sequence

from keytrace.model.results import CellResult, Checkpoint
from keytrace.reports.merging import Entry
from keytrace.reports.table import DISK_MEDIA, NOT_MEASURED, Row, Table

HEADINGS = (
    "Target",
    "State",
    "Key recovery\n(aeskeyfind)",
    "Dummy key\nmatches",
    "Real key\nmatches",
    "Longest match\n(decoys)",
    "Verdict",
    "Expected",
)
PLACES = {**dict.fromkeys(DISK_MEDIA, "disk"), "registers": "registers", "logs": "logs"}


def key_tracing_table(entries: Sequence[Entry]) -> Table:
    mixed = any(entry.among_scenarios for entry in entries)
    rows = [
        Row(
            [*[entry.scenario] * mixed, entry.cell.target, entry.state, *_measurements(entry)],
            alarming=not entry.cell.as_expected,
        )
        for entry in entries
    ]
    notes = [remark for entry in entries for remark in remarks(entry)]
    return Table("key-tracing", "Key tracing", [*["Scenario"] * mixed, *HEADINGS], rows, notes)


def _measurements(entry: Entry) -> list[str]:
    cell = entry.cell
    if not cell.checkpoints:
        return [*[NOT_MEASURED] * 4, entry.verdict, NOT_MEASURED]
    has_dummy = any("dummy_key" in checkpoint.markers for checkpoint in cell.checkpoints)
    chance = max((secret.chance_match for secret in cell.secret_reports), default=0)
    expectations = {checkpoint.expected for checkpoint in cell.checkpoints}
    expected = min(expectations, key=["leak", "either", "clean"].index)
    return [
        "yes" if cell.aeskeyfind else "no",
        _where(cell, lambda seen: seen.markers.get("dummy_key", False))
        if has_dummy
        else NOT_MEASURED,
        _where(cell, lambda seen: seen.verdict == "leak"),
        f"{cell.longest_match} ({chance})",
        entry.verdict,
        expected if cell.as_expected else f"{expected} (!)",
    ]


def _where(cell: CellResult, found: Callable[[Checkpoint], bool]) -> str:
    places = (PLACES.get(seen.medium, "RAM") for seen in cell.checkpoints if found(seen))
    return "+".join(sorted(set(places))) or "no"


def remarks(entry: Entry) -> Iterator[str]:
    """Why the cell is not as expected, and whatever else its row would hide."""
    cell, name = entry.cell, entry.name
    if cell.problem:
        yield f"{name} is {'missing' if entry.is_missing else 'inconclusive'}: {cell.problem}"
    for seen in cell.checkpoints:
        if seen.is_surprise or (seen.verdict == "inconclusive" and not cell.problem):
            yield f"{name}, {seen.name}: {seen.verdict}, not {seen.expected}: {seen.reason}"
        if seen.measures.get("canaries_planted"):
            yield f"{name}, {seen.name}: {seen.verdict}; {_worth(seen.measures)}"
    if len(entry.attempts) > 1:
        yield f"{name} ran {len(entry.attempts)} times: {', '.join(entry.attempts)}"


def _worth(measures: dict[str, int]) -> str:
    """How much of RAM reached an image that was taken after a reboot, or by a lab."""
    found, planted = measures.get("canaries_found", 0), measures["canaries_planted"]
    text = f"{found:,} of {planted:,} canaries found ({found / planted:.0%})"
    if (lost := measures.get("overwritten_bytes")) and (ram := measures.get("ram_bytes")):
        text += f"; the boot overwrote {lost / 2**20:.0f} MiB ({lost / ram:.0%} of RAM)"
    return text
