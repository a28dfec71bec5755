# SPDX-License-Identifier: MIT
"""The pieces that a guest is built from. Each is built and cached on its own."""

from dataclasses import dataclass
from pathlib import Path

SUPPORT = Path(__file__).parents[1] / "support"
CPUKEY = SUPPORT / "cpukey"
FREESTANDING = CPUKEY / "freestanding"
GUEST = SUPPORT / "guest"


@dataclass(frozen=True)
class Module:
    """A kernel module, installed as /lib/NAME.ko. Its folders are built as if they were one."""

    name: str
    folders: tuple[Path, ...]
    patches: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Program:
    """One C file, compiled for user space. It is installed under /bin unless `path` is given."""

    source: Path
    headers: tuple[Path, ...] = ()
    flags: tuple[str, ...] = ("-static",)
    path: str | None = None


@dataclass(frozen=True)
class HostProgram:
    """A program from the host's PATH, installed under /bin with its shared libraries."""

    name: str


@dataclass(frozen=True)
class ShellScript:
    """A shell script, installed as it is."""

    source: Path
    path: str


@dataclass(frozen=True)
class UserFiles:
    """Files from the host, installed at the same paths and never cached."""

    paths: tuple[Path, ...]


@dataclass(frozen=True)
class Firmware:
    """Code for the bare machine, as NAME.elf."""

    name: str
    compiler: str
    flags: tuple[str, ...]
    sources: tuple[Path, ...]
    """Folders and single files, built as if they were one folder."""
    linker_script: Path
    """It goes through the C preprocessor, and may name NAME.o for each source."""
    patches: tuple[Path, ...] = ()


Part = Module | Program | HostProgram | ShellScript | UserFiles | Firmware

CPUKEY_UAPI = CPUKEY / "cpukey-uapi.h"
AF_ALG = GUEST / "af-alg.h"
CHANNEL_HEADERS = (GUEST / "channel.h", CPUKEY_UAPI)
KEY_ENTRY = Program(GUEST / "cpukey.c", (CPUKEY_UAPI,))
FEED = Program(GUEST / "feed.c", CHANNEL_HEADERS)
DECAY_FILL = Program(GUEST / "decay-fill.c")
AGENT = Program(GUEST / "agent.c", path="init")
BUSYBOX = HostProgram("busybox")

BASE: tuple[Part, ...] = (
    AGENT,
    Program(GUEST / "squeeze.c"),
    BUSYBOX,
)
