# SPDX-License-Identifier: MIT
"""`keytrace run`."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from keytrace.cli.build import KernelSource
from keytrace.errors import KeytraceError
from keytrace.model.exit_status import status_of

if TYPE_CHECKING:
    from keytrace.model.results import Results

T = TypeVar("T")
KeepEvidence = Annotated[
    bool, typer.Option("--keep-evidence", help="Keep the dumps, which can hold keys.")
]
Out = Annotated[Path, typer.Option(help="Where results.json goes.")]
Timeout = Annotated[
    float, typer.Option(min=0.1, help="Seconds after which one step counts as hung.")
]
# `main` acts on this one, since a failure may come before any command has begun.
Bisect = Annotated[
    bool, typer.Option("--bisect", help="Exit 125 for no verdict, as `git bisect run` asks.")
]
UsersKernel = Annotated[
    Path | None,
    typer.Option(help="Boot this kernel: a .deb, an unpacked one, a build tree or a bzImage."),
]


def run(
    scenarios: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SCENARIO]...", help="Names or TOML files. Default: matrix."),
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option(help="Run only this, by name or path; repeatable.")
    ] = None,
    state: Annotated[list[str] | None, typer.Option(help="Run only this; repeatable.")] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Also check every store, and the registers left behind.")
    ] = False,
    key_file: Annotated[Path | None, typer.Option(help="Trace this key, not fresh ones.")] = None,
    patch: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Test the target with this change to it."),
    ] = None,
    keep_evidence: KeepEvidence = False,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Run every Nth cell.")] = "1/1",
    out: Out = Path("keytrace-results"),
    jobs: Annotated[int | None, typer.Option(min=1, help="Cells at once. Default: CPUs.")] = None,
    timeout: Timeout = 120,
    accelerator: Annotated[
        Literal["kvm", "tcg"] | None, typer.Option(help="Default: KVM if it boots a guest.")
    ] = None,
    kernel_source: KernelSource = None,
    kernel: UsersKernel = None,
    bisect: Bisect = False,
) -> None:
    """Boot guests, take each target through each state, and trace its key."""
    from keytrace.scanners.keyfile import read_key_file
    from keytrace.scenarios.run.batch import prepare
    from keytrace.scenarios.run.building import Settings
    from keytrace.scenarios.run.selection import select_cells

    key = read_key_file(key_file) if key_file else None
    files = {"--key-file": key_file, "--kernel-source": kernel_source, "--kernel": kernel}
    files["--patch"] = patch
    planned = select_cells(scenarios or (), target or (), state or (), watch, key, patch, files)
    settings = Settings(kernel, kernel_source, accelerator, timeout)
    batch = prepare(_shard(planned, shard), settings, out)
    batch.results.shard, batch.results.planned = shard, [cell.blank_result() for cell in planned]
    try:
        batch.run(jobs or len(os.sched_getaffinity(0)), keep_evidence)
    except KeytraceError as error:
        if not any(cell.is_surprise for cell in batch.results.cells):
            raise
        # What was found before the run broke down matters more than the breakdown.
        print(f"error: {error}", file=sys.stderr)
    finally:
        print_results(batch.results)
    raise typer.Exit(status_of(*(cell.outcome for cell in batch.results.cells)))


def _shard(cells: list[T], shard: str) -> list[T]:
    numbers = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise KeytraceError(f"--shard takes I/N with I from 1 to N, such as 2/4, not {shard!r}.")
    if int(numbers[1]) > len(cells):
        raise KeytraceError(f"shard {shard} is empty: there are only {len(cells)} cells.")
    return cells[int(numbers[1]) - 1 :: int(numbers[2])]


def print_results(results: "Results") -> None:
    """Only this shard's cells, and only the paper's table that its scenario is for."""
    from keytrace.reports.formats.terminal import show
    from keytrace.reports.merging import merge
    from keytrace.reports.papers import papers
    from keytrace.reports.report import Report

    report = Report(merge([results.model_copy(update={"planned": []})]))
    ran = {cell.scenario for cell in results.cells}
    others = {name for name, paper in papers().items() if paper.scenario not in ran}
    show([table for name, table in report.tables.items() if name not in others], report.summary)
