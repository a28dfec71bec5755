# SPDX-License-Identifier: MIT
"""`keytrace report`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from keytrace.errors import KeytraceError
from keytrace.model.exit_status import status_of

Format = Literal["terminal", "md", "csv", "html", "latex", "junit"]
BY_SUFFIX: dict[str, Format] = {
    "txt": "terminal",
    "log": "terminal",
    "md": "md",
    "markdown": "md",
    "csv": "csv",
    "html": "html",
    "htm": "html",
    "tex": "latex",
    "xml": "junit",
}
STDOUT = "-"


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Shards, reruns and hardware cells.")
    ],
    format: Annotated[
        Format | None, typer.Option(help="Default: by the suffix of --output, or else terminal.")
    ] = None,
    # Not a Path, which would take ./- for -.
    output: Annotated[str, typer.Option(metavar="FILE", help="Write here; - is stdout.")] = STDOUT,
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

    file = None if output == STDOUT else Path(output)
    if file:
        _spare_results(file, [*folders, *(baseline or ())])
    chosen = format or (_format_of(file) if file else "terminal")
    merged = load_report(*folders, baseline=baseline or ())
    if file:
        _write(file, merged.render(chosen, table or ()))
        print(f"{file}: {merged.summary}", file=sys.stderr)
    elif chosen == "terminal":
        from keytrace.reports.formats.terminal import show

        show([merged.table(name) for name in table or merged.tables], merged.summary)
    else:
        sys.stdout.buffer.write(merged.render(chosen, table or ()).encode())
    # A missing cell always counts, since no `keytrace run` was there to fail for it.
    outcomes = [entry.outcome for entry in merged.entries if strict or entry.is_missing]
    outcomes += [change.outcome for change in merged.changes or ()]
    raise typer.Exit(status_of(*outcomes))


def _spare_results(file: Path, places: list[Path]) -> None:
    """Results can be read under any name, and reached through a link."""
    from keytrace.scenarios.store.loading import FILE_NAME, results_file

    names = file.name.lower(), Path(os.path.realpath(file)).name.lower()
    if FILE_NAME in names or (file.exists() and any(map(file.samefile, map(results_file, places)))):
        raise KeytraceError(f"a report must not replace {file}. Name another --output.")


def _format_of(file: Path) -> Format:
    _, dot, suffix = file.name.lower().rpartition(".")
    if dot and suffix not in BY_SUFFIX:
        hint = " The results are already JSON, in results.json." if suffix == "json" else ""
        raise KeytraceError(
            f"no format of report goes with the suffix of {file}.{hint} Give --format, or end the "
            f"name in one of: {' '.join(f'.{known}' for known in BY_SUFFIX)}"
        )
    return BY_SUFFIX[suffix] if dot else "terminal"


def _write(file: Path, text: str) -> None:
    try:
        file.write_text(text, "utf-8")
    except OSError as error:
        raise KeytraceError(
            f"could not write the report to {file}: {error.strerror}. Name another --output."
        ) from None
