# SPDX-License-Identifier: MIT
"""Builds the targets' own assembly into user-space programs, since emulated time means nothing."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from keytrace.harness.build.initramfs import COMPILE
from keytrace.targets.sdk.parts import CPUKEY, FREESTANDING

FOLDER = Path(__file__).parent


@contextmanager
def native_program(*sources: Path) -> Iterator[Path]:
    """Compile and link against the installed OpenSSL, which is the peer."""
    compiler = (*COMPILE, "-Wa,--noexecstack", f"-I{FREESTANDING}", f"-I{CPUKEY}")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "benchmark")
        subprocess.run([*compiler, *sources, "-lcrypto", "-o", program], check=True)
        yield program
