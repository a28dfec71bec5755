# SPDX-License-Identifier: MIT
"""`keytrace capture` on the machine under test, and `keytrace receive` on another."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from keytrace.errors import KeytraceError


def capture(
    destination: Annotated[
        Path | None, typer.Argument(metavar="[DISK|NEW-FILE]", help="Written by direct I/O.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Destroy what the disk holds.")
    ] = False,
    tcp: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS:PORT", help="Send RAM, unencrypted, to `keytrace receive`."),
    ] = None,
    prepare: Annotated[
        bool,
        typer.Option("--prepare", help="Before the key is entered: build, and spread canaries."),
    ] = False,
    headers: Annotated[
        Path | None, typer.Option(help="Default: /lib/modules/RELEASE/build.")
    ] = None,
) -> None:
    """Capture this machine's RAM with LiME, check the image, and print its record."""
    from keytrace.harness.capture.running_kernel import build_capture_tools

    if [destination is not None, tcp is not None, prepare].count(True) != 1:
        raise KeytraceError("name a disk or a new file, or give one of --tcp and --prepare.")
    tools = build_capture_tools(os.uname().release, headers)
    if prepare:
        print(
            "Starting Python overwrites freed RAM. To spare it, replace `keytrace capture` with:",
            shlex.join([str(tools.capture), f"--module={tools.module}"]),
            sep="\n  ",
            file=sys.stderr,
            flush=True,
        )
        os.execv(tools.canaries, ["keytrace capture"])
    if os.geteuid():
        raise KeytraceError("only root can load LiME. Run `keytrace capture` as root.")
    where = [f"--tcp={tcp}"] if tcp is not None else ["--", str(destination)]
    options = [f"--module={tools.module}", *(["--overwrite"] if overwrite else [])]
    # The program's name starts each of its messages.
    os.execv(tools.capture, ["keytrace capture", *options, *where])


def receive(
    image: Annotated[Path, typer.Argument(help="A new file. Its record goes in IMAGE.json.")],
    disk: Annotated[Path | None, typer.Option(help="The disk that was captured to.")] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="ADDRESS:PORT", help="Wait here for one capture.")
    ] = None,
) -> None:
    """Save a capture from a raw disk or from TCP, and check its size and digest."""
    from keytrace.scenarios.lab.receiving import receive_from_disk, receive_over_tcp

    if disk is not None and listen is None:
        record = receive_from_disk(disk, image)
    elif listen is not None and disk is None:
        record = receive_over_tcp(listen, image)
    else:
        raise KeytraceError("give one of --disk and --listen.")
    print(f"{image}: {record.size:,} bytes, SHA-256 {record.sha256}")
