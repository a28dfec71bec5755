# SPDX-License-Identifier: MIT
"""`keytrace check`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from keytrace.cli.build import KernelSource
from keytrace.cli.run import Bisect, KeepEvidence, Out, Timeout, UsersKernel
from keytrace.model.exit_status import status_of


def check(
    command: Annotated[list[str], typer.Argument(metavar="-- PROGRAM [ARG]...")],
    key_file: Annotated[
        Path | None, typer.Option(help="Give this secret. Default: 32 random bytes.")
    ] = None,
    file: Annotated[
        list[str] | None,
        typer.Option(help="Another file or folder that the program needs; repeatable."),
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=VALUE]", help="Set or pass on; repeatable.")
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Name the instruction that wrote each copy.")
    ] = False,
    memory_mib: Annotated[int, typer.Option(min=0, help="The guest's RAM, if it needs more.")] = 0,
    keep_evidence: KeepEvidence = False,
    out: Out = Path("keytrace-results"),
    timeout: Timeout = 120,
    kernel: UsersKernel = None,
    kernel_source: KernelSource = None,
    bisect: Bisect = False,
) -> None:
    """Run a program in a guest with a secret on stdin, and search RAM when it exits or stops."""
    from keytrace.reports.program import program_report
    from keytrace.scenarios.run.batch import prepare
    from keytrace.scenarios.run.building import Settings
    from keytrace.scenarios.run.check import program_cell

    settings = (setting.partition("=") for setting in env or ())
    environment = {name: text if given else os.getenv(name, "") for name, given, text in settings}
    line = shlex.join(["keytrace", *sys.argv[1:]])
    cell = program_cell(command, key_file, file or (), environment, memory_mib, watch, line)
    batch = prepare([cell], Settings(kernel, kernel_source, timeout=timeout), out)
    (result,) = batch.run(keep_evidence=keep_evidence).cells
    print(*program_report(result), sep="\n")
    raise typer.Exit(status_of(result.verdict))
