# SPDX-License-Identifier: MIT
"""What a manifest declares."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Self

from keytrace.errors import KeytraceError
from keytrace.model.verdict import Expectation
from keytrace.targets.sdk.parts import Firmware, Module, Part
from keytrace.targets.sdk.platforms import PC, Platform
from keytrace.targets.sdk.trial import Trial

NewTrial = Callable[[bytes | None], Trial]
"""Makes a trial around the user's key, or around a fresh one for None."""


@dataclass(frozen=True)
class Blueprint:
    """What a guest is built from."""

    name: str
    summary: str
    parts: Sequence[Part]
    _: KW_ONLY
    platform: Platform = PC
    memory_mib: int = 0
    """The least that its guest needs."""
    drivers: Sequence[str] = ()
    """Modules that a user's kernel must load for it. Ours has them built in."""
    kernel_config: Path | None = None
    """Options that keytrace's kernel lacks. It then gets a kernel of its own."""


@dataclass(frozen=True)
class Fault:
    """A deliberate flaw, as a patch to the target's module or firmware. It tests the tester."""

    patch: Path
    leaks: Sequence[str]
    """Where it must be caught, as in Target. It may or may not show elsewhere."""
    trial: NewTrial | None = None


@dataclass(frozen=True)
class Target(Blueprint):
    trial: NewTrial
    _: KW_ONLY
    leaks: Sequence[str] = ()
    """Where a leak is expected, as patterns of STATE/MEDIUM or STATE/CHECKPOINT."""
    elsewhere: Expectation = "clean"
    faults: Sequence[Fault] = ()
    states: Collection[str] | None = None
    """The only ones that it has, if it lacks any."""
    trial_in: Mapping[str, NewTrial] = field(default_factory=dict)
    """Other trials for some states, if one guest cannot run all of the key code."""

    def expects(self, state: str, checkpoint: str, medium: str) -> Expectation:
        places = (f"{state}/{medium}", f"{state}/{checkpoint}")
        leaks = any(fnmatch(place, pattern) for place in places for pattern in self.leaks)
        return "leak" if leaks else self.elsewhere

    def patched(self, patch: Path) -> Self:
        """The same target with this change to its module or firmware, named TARGET+PATCH."""
        parts = [
            replace(part, patches=(*part.patches, patch))
            if isinstance(part, Module | Firmware)
            else part
            for part in self.parts
        ]
        if parts == list(self.parts):
            raise KeytraceError(f"{self.name} has no module or firmware for {patch} to change.")
        return replace(self, name=f"{self.name}+{patch.stem}", parts=parts, faults=())

    def broken_builds(self) -> dict[str, Self]:
        builds = (
            replace(
                self.patched(fault.patch),
                summary=fault.patch.read_text().partition("Subject: ")[2].partition("\n")[0],
                trial=fault.trial or self.trial,
                leaks=fault.leaks,
                elsewhere="either",
            )
            for fault in self.faults
        )
        return {build.name: build for build in builds}
