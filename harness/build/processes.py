# SPDX-License-Identifier: MIT
"""Child processes that never outlive keytrace."""

import os
import signal
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from keytrace.errors import KeytraceError

# Under `make matrix`, these would hand our own make's options to the kernel's.
INHERITED_FROM_MAKE = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES")


def dying_with_us(signal_name: str) -> list[str]:
    """A command prefix: the child is signalled even if we are killed outright."""
    # No signal comes if we died before setpriv asked for one, so the child checks for that.
    if_we_live = f'[ "$PPID" = {os.getpid()} ] && exec "$@"'
    return ["setpriv", "--pdeathsig", signal_name, "/bin/sh", "-c", if_we_live, "sh"]


@cache
def version_of(program: str) -> str:
    return subprocess.check_output([program, "--version"], text=True).splitlines()[0]


def run_build_step(
    purpose: str, *command: str | Path, cwd: Path, on_line: Callable[[str], None] | None = None
) -> None:
    last_lines: deque[str] = deque(maxlen=25)
    with subprocess.Popen(
        [*dying_with_us("TERM"), *command],
        cwd=cwd,
        env={name: text for name, text in os.environ.items() if name not in INHERITED_FROM_MAKE},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            for line in process.stdout or ():
                last_lines.append(line)
                if on_line:
                    on_line(line)
        except BaseException:
            with suppress(ProcessLookupError):
                # Not SIGKILL, after which gcc would leave its temporary files.
                os.killpg(process.pid, signal.SIGTERM)
            raise
    if process.returncode:
        raise KeytraceError(f"could not {purpose}:\n{''.join(last_lines).rstrip()}")
