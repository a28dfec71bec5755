# SPDX-License-Identifier: MIT
"""LiME, built from its own source, and the programs that a capture needs beside it."""

import os
from pathlib import Path

from keytrace.targets.sdk import KeytraceError, Module, Program

FOLDER = Path(__file__).parent
USER = FOLDER / "user"
_LINKED = (USER / "destination.c", USER / "record.c")

CAPTURE = Program(
    USER / "capture.c", (*_LINKED, USER / "capture.h"), (*map(str, _LINKED), "-static", "-lcrypto")
)
CANARIES = Program(USER / "canaries.c")
BALLAST = Program(USER / "ballast.c")

# Each CPU costs RAM, and a large machine's bounce buffers would be 64 MiB of zeros.
SMALL_BOOT = ("nr_cpus=1", "swiotlb=2048")


def sparing_capture_ram(low_mib: int) -> tuple[str, ...]:
    """Kernel arguments that keep a system out of the RAM which the capture system will take.

    Two boots take the same pages first, so the second would tend to land on the key.
    """
    # Linux takes its own image back out of a reserved range.
    bottom_of_each_zone = (f"memmap={low_mib - 1}M$1M", "memmap=128M$4G")
    top = ("retain_initrd", "reserve_mem=4M:4096:capture")
    return (*bottom_of_each_zone, *top, "rdinit=/bin/ballast")


def lime_module() -> Module:
    named = os.environ.get("KEYTRACE_LIME_SOURCE")
    folders = [Path(named)] if named else sorted(Path("/usr/src").glob("lime-forensics-*"))
    if not folders or not (folders[-1] / "lime.h").is_file():
        raise KeytraceError(
            f"LiME's source is not in {named or '/usr/src'}. On Debian 12, run: sudo apt-get "
            "install --no-install-recommends lime-forensics-dkms. Or set KEYTRACE_LIME_SOURCE "
            "to the folder that holds lime.h."
        )
    return Module("lime", (folders[-1], FOLDER))
