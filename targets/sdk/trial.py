# SPDX-License-Identifier: MIT
"""One use of a target, in one guest."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from keytrace.model.secret import Secret
from keytrace.targets.sdk.machine import Machine

# Returns once the job has reported again, and fails if it has died.
AWAIT_PROGRESS = """
: > /tmp/progress
until [ -s /tmp/progress ]; do
    kill -0 $(cat /tmp/job) || { cat /tmp/errors; exit 1; }
    usleep 5000
done
"""


@dataclass(frozen=True)
class AtomicSection:
    """The code that runs while a key is in working registers, as patterns of function names."""

    routines: Sequence[str]
    """Those that are handed the key."""
    callers: Sequence[str]
    exit: str
    """By its return, the registers must be clear."""


@dataclass(frozen=True)
class KeyCode:
    """The code that handles a key, all of which must have run by the first checkpoint.

    It includes every x86 instruction that names a vector register, since kernel C never does.
    """

    functions: Collection[str] = ()
    """These must be entered, whatever they hold."""
    idle: Collection[str] = ()
    """Patterns for the functions with code that nothing in this guest could make it run."""


@dataclass(frozen=True)
class StackedSwap:
    """Swap on a device above the swap disk, as encrypted swap is."""

    device: str
    unlock: Callable[[], Awaitable[None]]
    """Makes the device appear in a kernel that is about to resume."""


class Trial(ABC):
    """One use of a target, in one guest, with keys of its own."""

    secrets: Sequence[Secret]
    """All so far. If one is in the key registers just now, it comes first."""
    disk_sizes: Sequence[int] = ()
    boot_arguments: Sequence[str] = ()
    """For the command line of the kernel, or of the firmware below it."""
    atomic_section: AtomicSection | None = None
    key_code: KeyCode | None = None
    stacked_swap: StackedSwap | None = None
    can_start_again = True
    """After a fresh boot with the same disks, `start` puts it back in use."""
    key_bits: range = range(64)
    """The bits of each of `key_registers` that hold a part of the key, in whole bytes."""

    async def unlock(self, machine: Machine) -> None:  # noqa: B027
        """Give the machine any key that it needs before it can boot."""

    @abstractmethod
    async def start(self, machine: Machine) -> None:
        """Load the target and enter its keys."""

    @abstractmethod
    async def work(self, machine: Machine) -> None:
        """Use the keys once more."""

    @abstractmethod
    def endless_work(self) -> str:
        """A command that uses the keys until it is killed, printing a line after each use."""

    @abstractmethod
    def output_is_correct(self, machine: Machine) -> bool:
        """Whether all the work so far equals the host's own computation."""

    async def tour(self, machine: Machine) -> None:  # noqa: B027
        """After `start`, run the key code that `work` does not, and leave the keys as they were."""

    @asynccontextmanager
    async def working(self, machine: Machine) -> AsyncIterator[None]:
        """Keep at work in the background, with proof of progress before and after."""
        job = f"{self.endless_work()} >> /tmp/progress 2> /tmp/errors & echo $! > /tmp/job"
        await machine.run(job)
        await machine.run(AWAIT_PROGRESS)
        yield
        await machine.run(AWAIT_PROGRESS)
        await machine.run("kill $(cat /tmp/job)")

    async def enter_again(self, machine: Machine) -> None:  # noqa: B027
        """Restore whatever keys a sleep or CPU hotplug has taken."""

    def markers(self) -> Mapping[str, bytes]:
        """Harmless values that must be in RAM just now, such as a dummy key."""
        return {}

    def key_registers(self) -> Mapping[str, int]:
        """The registers that hold the key on every CPU, with their values, if QEMU shows them."""
        return {}

    def notes(self) -> Mapping[str, str]:
        """Facts about this trial that belong in its result."""
        return {}
