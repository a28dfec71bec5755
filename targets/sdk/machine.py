# SPDX-License-Identifier: MIT
"""A running guest, as a trial sees it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol


class Disk(Protocol):
    @property
    def device(self) -> str:
        """The guest's name for it."""

    def read(self) -> bytes:
        """What it holds, read on the host."""


class KeyPort(Protocol):
    """The test channel, from which a guest reads a key straight into registers."""

    def offering(self, *keys: bytes) -> AbstractContextManager[None]:
        """Answer the guest's requests with these keys in turn, repeating the last."""

    async def give(self, *keys: bytes) -> None:
        """If the machine has stopped at its key prompt, offer it these, and wait until it runs."""

    def announce(self) -> None:
        """Declare that the trial has more secrets, before the guest can have them."""

    def entry_window(self) -> AbstractContextManager[None]:
        """Declare that a key is crossing RAM. A copy counts only if it is left at the end."""


class Vm(Protocol):
    @property
    def firmware(self) -> Path:
        """The ELF file of the target's `Firmware` part."""

    async def read_memory(self, address: int, size: int) -> bytes:
        """Physical memory, read from outside."""

    async def sample_chip(self) -> None:
        """Note what is in on-chip memory now. Each secret must show there at some time."""


class Machine(Protocol):
    @property
    def vm(self) -> Vm: ...

    @property
    def keys(self) -> KeyPort: ...

    @property
    def disks(self) -> Sequence[Disk]:
        """One for each of the trial's `disk_sizes`."""

    async def run(self, command: str, shown_as: str = "") -> str:
        """Run a shell command, and return its output. Raises GuestError if it fails."""

    async def attempt(self, command: str, shown_as: str = "") -> tuple[int, str]:
        """Run a shell command, and return its exit status and output."""

    async def run_at_console(self, command: str, answers: Mapping[bytes, bytes]) -> tuple[int, str]:
        """Run a command on the console, and type each answer after its prompt."""

    async def load_module(self, name: str) -> None:
        """Load one of the target's modules, unless that has been done."""
