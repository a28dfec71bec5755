# SPDX-License-Identifier: MIT
"""What a manifest declares, and what the harness offers it in return."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal, Protocol

from keytrace.model.secret import Secret
from keytrace.targets.sdk.parts import Firmware, Module, Part
from keytrace.targets.sdk.platforms import PC, Platform

Expectation = Literal["leak", "clean", "either"]

# Returns once the job has reported again, and fails if it has died.
AWAIT_PROGRESS = """
: > /tmp/progress
until [ -s /tmp/progress ]; do
    kill -0 $(cat /tmp/job) || { cat /tmp/errors; exit 1; }
    usleep 5000
done
"""


class Machine(Protocol):
    """A running guest, as a target sees it."""

    @property
    def firmware(self) -> Path:
        """The ELF file of the target's `Firmware` part."""

    async def run(self, command: str, shown_as: str = "") -> str:
        """Have the agent run a command, and return its output. Raises if it fails."""

    async def attempt(self, command: str, shown_as: str = "") -> tuple[int, str]:
        """Have the agent run a command, and return its exit status and output."""

    async def run_at_console(self, command: str, answers: Mapping[bytes, bytes]) -> tuple[int, str]:
        """Run a command on the console, and type each answer after its prompt."""

    async def load_module(self, name: str) -> None:
        """Load one of the target's modules, unless that has been done."""

    def entry_window(self) -> AbstractContextManager[None]:
        """Declare that a key is crossing RAM. None of it may be left at the end."""

    def offering(self, *keys: bytes) -> AbstractContextManager[None]:
        """Answer requests on the test channel with these keys in turn, repeating the last."""

    async def give_key(self, *keys: bytes) -> None:
        """If a hypervisor is waiting for its key, offer it these, and wait until Linux runs."""

    def trace_new_secrets(self) -> None:
        """Declare that the trial has more secrets, before the guest can have them."""

    async def read_memory(self, address: int, size: int) -> bytes:
        """Physical memory, read from outside."""

    async def sample_chip(self) -> None:
        """Note what is in on-chip memory now. Each secret must show there at some time."""

    def disk_device(self, index: int) -> str:
        """The guest's name for one of the trial's disks."""

    def read_disk(self, index: int) -> bytes:
        """What that disk holds, read on the host."""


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
    """Any others."""
    idle: Collection[str] = ()
    """Patterns for the functions that nothing in this guest could make it run."""


class Trial(ABC):
    """One use of a target, in one guest, with keys of its own."""

    secrets: Sequence[Secret]
    """All so far. If one is in the key registers just now, it comes first."""
    disk_sizes: Sequence[int] = ()
    boot_arguments: Sequence[str] = ()
    """For the command line of the kernel, or of the firmware below it."""
    atomic_section: AtomicSection | None = None
    key_code: KeyCode | None = None
    has_checkpoints = False
    """It is judged as it goes, before any state begins."""
    can_start_again = True
    """After a fresh boot with the same disks, `start` puts it back in use."""
    from_files: Collection[str] = ()
    """The secrets, by name, that are the user's own and so never copied into evidence."""
    key_bits: range = range(64)
    """The bits of each of `key_registers` that hold a part of the key, in whole bytes."""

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

    async def follow(self, guest: Any, examine: Any) -> None:  # noqa: B027
        """After `start`, take any steps that have checkpoints of their own.

        The arguments are the harness's own guest, and a coroutine function that judges evidence.
        """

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
        """Restore whatever keys a sleep or CPU hotplug has taken, or a hypervisor asks for."""

    def markers(self) -> Mapping[str, bytes]:
        """Harmless values that must be in RAM just now, such as a dummy key."""
        return {}

    @property
    def keeps_key_in_registers(self) -> bool:
        """If so, a clean verdict needs proof that they held it."""
        return bool(self.atomic_section or self.key_registers())

    def key_registers(self) -> Mapping[str, int]:
        """The registers that hold the key on every CPU, with their values, if QEMU shows them."""
        return {}

    def notes(self) -> Mapping[str, str]:
        """Facts about this trial that belong in its result."""
        return {}


@dataclass(frozen=True)
class Fault:
    """A deliberate flaw, as a patch to the target's module or firmware. It tests the tester."""

    patch: Path
    leaks: Sequence[str]
    """Where it must be caught, as in Target. It may or may not show elsewhere."""
    trial: Callable[[bytes | None], Trial] | None = None


@dataclass(frozen=True)
class Target:
    name: str
    summary: str
    parts: Sequence[Part]
    trial: Callable[[bytes | None], Trial]
    """Makes a trial around the user's key, or around a fresh one for None."""
    leaks: Sequence[str] = ()
    """Where a leak is expected, as patterns of STATE/MEDIUM or STATE/CHECKPOINT."""
    elsewhere: Expectation = "clean"
    is_control: bool = False
    kernel_config: Path | None = None
    """Options that the one kernel must have for this target's sake."""
    faults: Sequence[Fault] = ()
    drivers: Sequence[str] = ()
    """Modules that a user's kernel must load for it. Ours has them built in."""
    memory_mib: int = 0
    """The least that its guest needs."""
    platform: Platform = PC
    states: Collection[str] | None = None
    """The only ones that it has, if it lacks any."""
    trial_in: Mapping[str, Callable[[bytes | None], Trial]] = field(default_factory=dict)
    """Other trials for some states, if one guest cannot run all of the key code."""

    def trial_with(self, key: Secret | None, state: str) -> Trial:
        """A trial that also traces all that the user's key file gave."""
        trial = self.trial_in.get(state, self.trial)(key.value if key else None)
        trial.secrets = [
            replace(key, name=own.name, kind=own.kind, derived={**key.derived, **own.derived})
            if key and own.value == key.value
            else own
            for own in trial.secrets
        ]
        return trial

    def expects(self, state: str, checkpoint: str, medium: str) -> Expectation:
        places = (f"{state}/{medium}", f"{state}/{checkpoint}")
        leaks = any(fnmatch(place, pattern) for place in places for pattern in self.leaks)
        return "leak" if leaks else self.elsewhere

    def broken_builds(self) -> dict[str, "Target"]:
        """Each fault as a target of its own, named TARGET+FAULT."""
        builds = (
            replace(
                self,
                name=f"{self.name}+{fault.patch.stem}",
                summary=fault.patch.read_text().partition("Subject: ")[2].partition("\n")[0],
                parts=[
                    replace(part, patches=(fault.patch,))
                    if isinstance(part, Module | Firmware)
                    else part
                    for part in self.parts
                ],
                trial=fault.trial or self.trial,
                leaks=fault.leaks,
                elsewhere="either",
                faults=(),
            )
            for fault in self.faults
        )
        return {build.name: build for build in builds}
