# SPDX-License-Identifier: MIT
"""`keytrace import`."""

from pathlib import Path
from typing import Annotated

import typer

from keytrace.cli.run import print_results
from keytrace.model.exit_status import status_of
from keytrace.text import printable, read_line


def import_image(
    image: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="RAM, in any format of `scan`'s.")
    ],
    target: Annotated[str, typer.Option(help="What ran on the machine.")],
    state: Annotated[str, typer.Option(help="One of `run`'s states, or cold-boot.")],
    key_files: Annotated[
        list[Path], typer.Option("--key-file", help="A key or passphrase to trace; repeatable.")
    ],
    key_records: Annotated[
        list[Path] | None,
        typer.Option("--key-record", help="From `cpukey enrol`: trace its key too; repeatable."),
    ] = None,
    canaries: Annotated[
        Path | None, typer.Option(help="What `canaries` printed. No clean verdict without it.")
    ] = None,
    dummy_key: Annotated[
        Path | None, typer.Option(help="A file with dm-crypt's dummy key, which must be found.")
    ] = None,
    symbols: Annotated[
        Path | None,
        typer.Option(metavar="VMLINUX", help="The kernel that ran, to name each finding's owner."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The cell is added to results.json here.")] = Path(
        "keytrace-hardware"
    ),
) -> None:
    """Judge an image from a real machine, and add it to the table as a hardware cell."""
    from keytrace.harness.build.tools import all_tools, require
    from keytrace.harness.capture.record import Canaries
    from keytrace.reports.program import copies
    from keytrace.scanners.keyfile import read_key_file, read_key_files
    from keytrace.scanners.owners.vmlinux import check_vmlinux
    from keytrace.scenarios.lab import importing
    from keytrace.scenarios.store import ResultsFolder
    from keytrace.targets import find_target

    require([tool for tool in all_tools() if tool.name == "aeskeyfind"])
    if symbols:
        check_vmlinux(symbols)
    secrets = read_key_files(key_files)
    secrets += [importing.enrolled_key(record, secrets) for record in key_records or ()]
    setup = importing.LabSetup(
        secrets,
        Canaries.parse(read_line(canaries), canaries) if canaries else None,
        read_key_file(dummy_key).value if dummy_key else None,
    )
    # A folder that cannot take the cell should fail before a long scan.
    ResultsFolder(out).load()
    cell = importing.import_cell(image, find_target(target), state, setup, symbols)
    print_results(ResultsFolder(out).add(cell))
    if symbols:
        (seen,) = cell.checkpoints
        for line in copies(seen):
            print(line)
        if seen.owner_problem:
            print(printable(f"owners missing: {seen.owner_problem}"))
    raise typer.Exit(status_of(cell.outcome))
