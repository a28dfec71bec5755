# SPDX-License-Identifier: MIT
"""Timing a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    memory: int
    output: str


def time_command(command: Sequence[str | Path], status: int = 0, **environment: str) -> Timing:
    """A command that ends with another status measures nothing."""
    # An installed package has its bytecode, so a checkout gets to keep its own.
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output, env=settings)
        _, ended, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(ended)
        output.seek(0)
        text = output.read()
    if process.returncode != status:
        sys.exit(f"{command} ended with {process.returncode}: {text}")
    return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10, text)
