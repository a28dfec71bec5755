# SPDX-License-Identifier: MIT
"""The programs, files and environment in which a scenario's steps run."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from keytrace.harness.build.user_files import files_under, find_program, needed_by
from keytrace.targets.sdk.parts import FEED, Part, UserFiles

# The guest holds its files twice while it unpacks them, and needs room beside them.
MEMORY_PER_FILE_BYTE = 3
SPARE_MIB = 64


@dataclass(frozen=True)
class Workspace:
    """What a guest gets from the host. Commands run in `folder`, so relative paths hold."""

    folder: Path
    programs: Sequence[Path]
    files: Sequence[Path]
    """All of them, with the programs and their libraries."""
    environment: Mapping[str, str]

    @classmethod
    def gather(
        cls,
        folder: Path,
        programs: Sequence[str],
        files: Sequence[str],
        environment: Mapping[str, str],
    ) -> "Workspace":
        found = [find_program(name, folder) for name in programs]
        named = files_under([*found, *files], folder)
        needed = list(dict.fromkeys(needed_by(named)))
        runnable = [*found, *(path for path in needed if ".so" not in path.name)]
        # The guest has no ld.so.cache.
        libraries = [path for path in needed if path not in runnable]
        defaults = {
            "PATH": _search_path([*runnable, Path("/bin/sh")]),
            "LD_LIBRARY_PATH": _search_path(libraries),
            "HOME": "/tmp",
        }
        return cls(folder, found, sorted({*named, *needed}), {**defaults, **environment})

    @property
    def parts(self) -> tuple[Part, ...]:
        return FEED, UserFiles(tuple(self.files))

    @property
    def memory_mib(self) -> int:
        size = sum(path.stat().st_size for path in self.files)
        return SPARE_MIB + MEMORY_PER_FILE_BYTE * size // 2**20

    def command(self, run: str | Sequence[str], launcher: Sequence[str] = ()) -> str:
        if isinstance(run, str):
            # BusyBox would run its own applet of the same name, whatever PATH says.
            aliases = (f"{path.name}={shlex.quote(str(path))}" for path in self.programs)
            preamble = "".join(f"alias {shlex.quote(alias)}\n" for alias in aliases)
            run = ["/bin/busybox", "sh", "-c", preamble + run]
        else:
            listed = {path.name: str(path) for path in self.programs}
            run = [listed.get(run[0], run[0]), *run[1:]]
        settings = shlex.join(f"{name}={text}" for name, text in self.environment.items())
        folder = shlex.quote(str(self.folder))
        words = shlex.join([*launcher, *run])
        return f"mkdir -p /run {folder} && cd {folder} && export {settings} && exec {words}"


def _search_path(files: Iterable[Path]) -> str:
    return ":".join(dict.fromkeys(str(path.parent) for path in files))
