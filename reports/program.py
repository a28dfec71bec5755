# SPDX-License-Identifier: MIT
"""What was found of a user's secret, copy by copy."""

from collections.abc import Iterator

from keytrace.model.finding import Finding
from keytrace.model.results import CellResult, Checkpoint
from keytrace.reports.detectors import longest_at_each_place
from keytrace.text import printable

MOST_LISTED = 12


def program_report(cell: CellResult) -> Iterator[str]:
    """It ends with the verdict."""
    for seen in cell.checkpoints:
        yield from copies(seen)
    deciding = (seen.reason for seen in cell.checkpoints if seen.verdict == cell.verdict)
    reason = cell.problem if cell.verdict == "inconclusive" else None
    yield f"{cell.verdict}: {reason or next(deciding)}"


def surprises(cell: CellResult) -> Iterator[str]:
    """Why a cell is not as expected."""
    if cell.problem:
        yield f"inconclusive: {cell.problem}"
    for seen in cell.checkpoints:
        if seen.is_surprise or (seen.verdict == "inconclusive" and not cell.problem):
            yield f"{seen.name}: {seen.verdict}, not {seen.expected}: {seen.reason}"
            yield from copies(seen)


def copies(seen: Checkpoint) -> Iterator[str]:
    tied: list[Finding] = [found for found in seen.findings if found.secret]
    if seen.medium == "stores":
        tied = longest_at_each_place(seen)
    if tied:
        yield "written by:" if seen.medium == "stores" else f"found at {seen.name}:"
    yield from (f"  {_row(found)}" for found in tied[:MOST_LISTED])
    if more := len(tied[MOST_LISTED:]) + (seen.findings_omitted if tied else 0):
        yield f"  and {more:,} more"


def _row(found: Finding) -> str:
    size = f"{found.length} bytes of " if found.length else ""
    address = "" if found.address is None else f"{found.layer} {found.address:#010x}".strip()
    parts = (address, f"{size}{found.secret} ({found.what})", found.where, found.owner)
    return printable("  ".join(filter(None, parts)))
