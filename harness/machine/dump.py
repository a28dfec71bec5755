# SPDX-License-Identifier: MIT
"""Has QEMU dump a guest's RAM into a sparse file."""

import asyncio
import errno
import fcntl
import os
from contextlib import suppress
from pathlib import Path

from keytrace.errors import GuestError, KeytraceError
from keytrace.harness.machine.qemu import Qemu, full_disk

PIPE_SIZE = 2**20


async def dump_ram(qemu: Qemu, file: Path, within: range | None) -> None:
    """Through a pipe, since QEMU would write every page of zeros, and most pages are."""
    reading, writing = os.pipe()
    arguments: dict[str, object] = {
        "paging": False,
        "protocol": f"file:/proc/{os.getpid()}/fd/{writing}",
    }
    if within is not None:
        arguments |= {"begin": within.start, "length": len(within)}
    with os.fdopen(writing, "wb") as inlet:
        copier = await _start_copier(reading, file)
        try:
            with inlet:
                await qemu.command("dump-guest-memory", arguments)
        except GuestError:
            # QEMU may have seen only a broken pipe, and then the copier knows why.
            await _await_copier(qemu, copier)
            raise
        else:
            await _await_copier(qemu, copier)
        finally:
            with suppress(ProcessLookupError):
                copier.kill()
            await copier.wait()


async def _start_copier(reading: int, file: Path) -> asyncio.subprocess.Process:
    with os.fdopen(reading, "rb") as outlet:
        # A user has only so much room in pipes, and a small pipe is merely slower.
        with suppress(PermissionError):
            fcntl.fcntl(outlet, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
        return await asyncio.create_subprocess_exec(
            *("cp", "--sparse=always", "/dev/stdin", file),
            stdin=outlet,
            stderr=asyncio.subprocess.PIPE,
            env=os.environ | {"LC_ALL": "C"},
            start_new_session=True,
        )


async def _await_copier(qemu: Qemu, copier: asyncio.subprocess.Process) -> None:
    _, complaint = await qemu.watch("saving a dump", copier.communicate())
    if os.strerror(errno.ENOSPC).encode() in complaint:
        raise full_disk()
    if copier.returncode:
        raise KeytraceError(
            f"could not save a dump: cp ended with status {copier.returncode}. "
            f"{complaint.decode(errors='replace')}".strip()
        )
