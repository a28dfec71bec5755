# SPDX-License-Identifier: MIT
"""A user's programs and files, which a guest gets at the paths that they have on the host."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from keytrace.errors import KeytraceError

# Debian leaves these off the PATH of ordinary users, and cryptsetup is in one.
SYSTEM_FOLDERS = ("/usr/sbin", "/sbin")
MOUNT_POINTS = ("/dev", "/proc", "/sys")
MAX_FILES = 100_000
# QEMU loads an initramfs below the PCI hole.
MAX_GIB = 2


def absolute(path: str | Path, folder: Path) -> Path:
    """Links are not followed, since a program may go by the name that it is called by."""
    return Path(os.path.normpath(folder / path))


def find_program(name: str, folder: Path) -> Path:
    """As a shell in `folder` would."""
    search = os.pathsep.join([*os.get_exec_path(), *SYSTEM_FOLDERS])
    found = shutil.which(absolute(name, folder) if "/" in name else name, path=search)
    if found:
        return absolute(found, Path.cwd())
    if "/" in name:
        raise KeytraceError(
            f"the program {absolute(name, folder)} is no executable file. Build it."
        )
    advice = f"Write ./{name} for the file here." if (folder / name).is_file() else "Install it."
    raise KeytraceError(f"the program {name} is not on PATH. {advice}")


def is_guests_own(path: Path) -> bool:
    return any(path.is_relative_to(mount_point) for mount_point in MOUNT_POINTS)


def files_under(names: Iterable[str | Path], folder: Path) -> list[Path]:
    found: set[Path] = set()
    size = 0
    for path in (absolute(name, folder) for name in names):
        if is_guests_own(path):
            raise KeytraceError(
                f"the guest has its own /{path.parts[1]}, so move {path} elsewhere."
            )
        if not path.is_dir() and not path.is_file():
            raise KeytraceError(f"{path} is listed among the files, and is no file or folder.")
        for each in chain([path], path.rglob("*")):
            if each.is_file() and each not in found:
                found.add(each)
                size += each.stat().st_size
            if len(found) > MAX_FILES or size > MAX_GIB << 30:
                raise KeytraceError(
                    f"with {path}, the guest would get over {MAX_FILES:,} files or {MAX_GIB} GiB. "
                    "Name only what the program needs."
                )
    return sorted(found)


def libraries_of(binary: Path) -> list[Path]:
    # ldd fails on a static program, which needs no libraries.
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True).stdout
    if missing := re.findall(r"(\S+) => not found", listing):
        raise KeytraceError(
            f"{binary} needs {', '.join(missing)}, which was not found. Set LD_LIBRARY_PATH."
        )
    paths = re.findall(r"^\t(?:.* => )?(.*/.*) \(0x", listing, re.MULTILINE)
    return [absolute(path, Path.cwd()) for path in paths]


def needed_by(files: Iterable[Path]) -> Iterator[Path]:
    """The libraries of each binary, and the interpreter of each script with its own."""
    for path in files:
        with path.open("rb") as file:
            start = file.readline(256)
        if start.startswith(b"\x7fELF"):
            yield from libraries_of(path)
        elif start.startswith(b"#!") and os.access(path, os.X_OK):
            words = [word for word in os.fsdecode(start[2:]).split() if not word.startswith("-")]
            names = words[:2] if words and Path(words[0]).name == "env" else words[:1]
            interpreters = [find_program(name, path.parent) for name in names]
            yield from (*interpreters, *needed_by(interpreters))


def append_archive(files: Iterable[Path], initramfs: BinaryIO) -> None:
    """Never through the cache: a user's file may hold a key, and changes with every build."""
    with tempfile.TemporaryDirectory() as root:
        for path in files:
            link = Path(root, *path.parts[1:])
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
        initramfs.flush()
        script = "find . -mindepth 1 -print0 | cpio --quiet -0 -o -L -H newc -R 0:0"
        done = subprocess.run(
            ["sh", "-c", script], cwd=root, stdout=initramfs, stderr=subprocess.PIPE, text=True
        )
    if done.returncode:
        raise KeytraceError(f"could not copy files into the guest: {done.stderr.strip()}")
