# SPDX-License-Identifier: MIT
"""The host's end of Bear's shell, and its own account of how Bear encrypts."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from elftools.elf.elffile import ELFFile

from keytrace.targets.sdk import Machine

BLOCK_SIZE, CONSTANT_SIZE = 16, 32  # as in calls.h
Segment = Literal["code", "context", "heap"]
EVERY_SEGMENT: tuple[Segment, ...] = ("code", "context", "heap")


def program_code(firmware: Path, name: str) -> bytes:
    with firmware.open("rb") as file:
        section = ELFFile(file).get_section_by_name(f".program.{name}")
        assert section
        return bytes(section.data())


def memory_key(key: bytes) -> bytes:
    """The XTS key that Bear derives from the one that it is given."""
    blocks = b"".join(number.to_bytes(BLOCK_SIZE, "little") for number in (1, 2))
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(blocks)


@dataclass(frozen=True)
class Process:
    number: int
    code: range
    """In DRAM, like the other two."""
    context: range
    heap: range


class Switches(NamedTuple):
    """Those by preemption since the command began, and what they cost in instructions."""

    number: int
    instructions: int


class Account(NamedTuple):
    killed: int
    jobs_done: int
    result_sum: int
    instructions: int
    """Since it was last woken."""


class Report(NamedTuple):
    switches: Switches
    accounts: list[Account]
    """By process."""


class Shell:
    def __init__(
        self, machine: Machine, key: bytes, encrypted: Collection[Segment] = EVERY_SEGMENT
    ) -> None:
        """A broken build leaves some segments out of `encrypted`."""
        self.machine, self._key, self._encrypted = machine, key, encrypted
        self._aes = algorithms.AES(memory_key(key))

    async def enter_key(self) -> None:
        await self.machine.run(f"key {self._key.hex()}", shown_as="key")

    async def spawn(
        self,
        image: bytes,
        context_size: int,
        heap_size: int,
        dynamic: Collection[Segment] = EVERY_SEGMENT,
    ) -> Process:
        """The image is encrypted here, so it arrives as it would lie on a disk."""
        image += bytes(-len(image) % BLOCK_SIZE)
        sizes = len(image), context_size, heap_size
        arguments = int("code" in dynamic), int("context" in dynamic), *sizes
        ((number, *starts),) = await self._ask("spawn", *arguments)
        extents = (range(start, start + size) for start, size in zip(starts, sizes, strict=True))
        process = Process(number, *extents)
        if "code" in self._encrypted:
            image = self._unit(process.code.start).encryptor().update(image)
        await self.machine.run(f"load {number} {image.hex()}", shown_as=f"load {number}")
        return process

    async def wake(self, process: Process, job: int) -> None:
        await self._ask("wake", process.number, job)

    async def finish(self) -> Report:
        return _report(await self._ask("finish"))

    async def repeat(self, slices: int) -> Report:
        """Returns after so many time slices. The jobs go on in the background until `finish`."""
        return _report(await self._ask("repeat", slices))

    async def time_decryption(self, size: int) -> int:
        return (await self._ask("time", size))[0][0]

    async def read(self, process: Process, segment: Segment) -> bytes:
        """Taken from DRAM from outside, and decrypted here."""
        extent: range = getattr(process, segment)
        stored = await self.machine.vm.read_memory(extent.start, len(extent))
        if segment not in self._encrypted:
            return stored
        step = BLOCK_SIZE if segment == "heap" else len(extent)
        return b"".join(
            self._unit(extent.start + at).decryptor().update(stored[at : at + step])
            for at in range(0, len(extent), step)
        )

    def _unit(self, address: int) -> Cipher[modes.XTS]:
        return Cipher(self._aes, modes.XTS(address.to_bytes(BLOCK_SIZE, "little")))

    async def _ask(self, command: str, *numbers: int) -> list[list[int]]:
        answer = await self.machine.run(" ".join([command, *map(str, numbers)]))
        return [list(map(int, line.split())) for line in answer.splitlines()]


def _report(lines: list[list[int]]) -> Report:
    return Report(Switches(*lines[0]), [Account(*line) for line in lines[1:]])
