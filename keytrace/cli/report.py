# SPDX-License-Identifier: MIT
"""`keytrace report`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from keytrace.cli.run import INCONCLUSIVE, UNEXPECTED
from keytrace.errors import KeytraceError

if TYPE_CHECKING:
    from keytrace.reports.report import Report

Format = Literal["terminal", "md", "csv", "html", "latex", "junit"]
BY_SUFFIX = {".md": "md", ".csv": "csv", ".html": "html", ".tex": "latex", ".xml": "junit"}


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Shards, reruns and hardware cells.")
    ],
    format: Annotated[
        Format | None, typer.Option(help="Default: by the suffix of --output, or else terminal.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Write to this file, not stdout.")] = None,
    table: Annotated[list[str] | None, typer.Option(help="Show only this; repeatable.")] = None,
    baseline: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Fail if a verdict differs from this run's; repeatable."),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail unless every cell is as expected.")
    ] = False,
) -> None:
    """Merge results, and show them as tables, a page or JUnit."""
    from keytrace.reports.report import load_report
    from keytrace.scenarios.results import FILE_NAME

    if output and output.name == FILE_NAME:
        raise KeytraceError(f"a report must not replace {output}. Name another --output.")
    merged = load_report(*folders, baseline=baseline or ())
    chosen = format or BY_SUFFIX.get(output.suffix.lower() if output else "", "terminal")
    if output:
        output.write_text(merged.render(chosen, table or ()), "utf-8")
        print(f"{output}: {merged.summary}", file=sys.stderr)
    elif chosen == "terminal":
        from keytrace.reports.formats.terminal import show

        show([merged.table(name) for name in table or merged.tables], merged.summary)
    else:
        sys.stdout.buffer.write(merged.render(chosen, table or ()).encode())
    raise typer.Exit(_status(merged, strict))


def _status(merged: "Report", strict: bool) -> int:
    """A missing cell always counts, since no `keytrace run` was there to fail for it."""
    changes = merged.changes or ()
    if any(change.is_reversal for change in changes) or (strict and merged.has_surprise):
        return UNEXPECTED
    unknown = (
        any(entry.is_missing for entry in merged.entries)
        or any(change.loses_verdict for change in changes)
        or (strict and not merged.as_expected)
    )
    return INCONCLUSIVE if unknown else 0
