# SPDX-License-Identifier: MIT
"""Has a QEMU plugin check every guest store against patterns. Judges nothing."""

import mmap
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from keytrace.harness.build.cache import cached
from keytrace.harness.build.initramfs import COMPILE
from keytrace.harness.build.processes import run_build_step
from keytrace.harness.machine.qemu import Hardware, qemu_version
from keytrace.harness.machine.scratch import ScratchFile
from keytrace.harness.watcher.board import SIZE, Board
from keytrace.targets.sdk import PC, Platform


@dataclass(frozen=True)
class Sighting:
    """What one instruction stored of one pattern. See board.h."""

    instruction: int
    address: int
    times: int
    longest_stay: int
    pattern: int
    offset: int
    length: int
    copies_in_ram: int
    in_window: bool
    is_lone_word: bool


def _release(platform: Platform) -> tuple[int, ...]:
    return tuple(map(int, qemu_version(platform).split(".")[:2]))


def _spans(hardware: Hardware) -> list[tuple[int, int]]:
    """The exposed regions, at the addresses that QEMU tells a plugin."""
    if _release(hardware.platform) >= (8, 2):
        return [(region.start, region.size) for region in hardware.exposed]
    # Until then it counted on from the start of RAM, whatever holes the machine has.
    return [(hardware.exposed[0].start, hardware.memory_mib * 2**20)]


def build_plugin(platform: Platform = PC) -> Path:
    # QEMU 9 dropped version 1 of the interface, though not the calls that we use.
    version = 1 if _release(platform) < (9,) else 2
    flags = (*COMPILE, "-shared", "-fPIC", "-fvisibility=hidden", f"-DPLUGIN_VERSION={version}")
    folder = Path(__file__).parent

    def build(output: Path, scratch: Path) -> None:
        command = (*flags, "-fno-plt", str(folder / "plugin.c"), "-o", "watcher.so")
        run_build_step("build the store watcher", *command, cwd=output)

    inputs: list[str | Path] = [*flags, *sorted(folder.glob("*.[ch]"))]
    return cached("watcher", inputs, build) / "watcher.so"


class Watcher:
    """Follows one guest through all of its QEMU processes."""

    def __init__(self, hardware: Hardware, stack: ExitStack) -> None:
        self._board_file = stack.enter_context(ScratchFile(SIZE, in_memory=True))
        self._ram = stack.enter_context(ScratchFile(hardware.memory_mib * 2**20, in_memory=True))
        self.board = Board(self._board_file)
        self._regions, spans = hardware.exposed, _spans(hardware)
        self.board.header["spans"][: len(spans)] = spans
        self.outlived_window: set[int] = set()
        """The sightings, by position, of which a copy remained when a key-entry window closed."""

    def equip(self, hardware: Hardware) -> Hardware:
        size = hardware.memory_mib * 2**20
        self._ram.file.truncate(0)
        self._ram.file.truncate(size)
        plugin = str(build_plugin(hardware.platform)).replace(",", ",,")
        options = (
            *(
                "-object",
                f"memory-backend-file,id=ram,size={size},share=on,mem-path={self._ram.path}",
            ),
            *("-machine", "memory-backend=ram"),
            *("-plugin", f"file={plugin},board={self._board_file.path},ram={self._ram.path}"),
        )
        # QEMU 7.2 gives the plugin true addresses only for the memory that it allocated first.
        return replace(hardware, options=(*options, *hardware.options))

    def read_ram(self) -> bytes:
        """The pages that have been touched, one after another. The rest hold zeros."""
        descriptor, pieces, end = self._ram.file.fileno(), [], 0
        size = sum(region.size for region in self._regions)
        with mmap.mmap(descriptor, size) as ram, suppress(OSError):  # which ends the data
            while True:
                start = os.lseek(descriptor, end, os.SEEK_DATA)
                end = os.lseek(descriptor, start, os.SEEK_HOLE)
                pieces.append(ram[start:end])
        return b"".join(pieces)

    def sightings(self) -> list[Sighting]:
        return [
            Sighting(instruction, self._physical(position), *rest)
            for instruction, position, *rest in self.board.sightings.tolist()
        ]

    def _physical(self, position: int) -> int:
        for region in self._regions:
            if position < region.size:
                break
            position -= region.size
        return region.start + position

    @contextmanager
    def window(self) -> Iterator[None]:
        self.board.header["window_is_open"] = True
        try:
            yield
        finally:
            self.board.header["window_is_open"] = False
            for position, seen in enumerate(self.sightings()):
                if seen.in_window and seen.copies_in_ram:
                    self.outlived_window.add(position)
