# SPDX-License-Identifier: MIT
"""What a guest hands over to be judged."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

from keytrace.model.results import Medium

Registers = dict[str, int]


class Fragment(NamedTuple):
    """Bytes that have a name and no address, such as a register."""

    where: str
    contents: bytes


@dataclass(frozen=True)
class Evidence:
    checkpoint: str
    _: KW_ONLY
    controls: Mapping[str, bool] = field(default_factory=dict)
    """Whatever else a clean verdict here depends on."""
    measures: Mapping[str, int] = field(default_factory=dict)
    """How much was looked at."""


@dataclass(frozen=True, kw_only=True)
class CpuState(Evidence):
    registers: list[Registers] = field(repr=False)
    """By CPU. Only a PC's are read, since no other target keeps its key in them."""
    powered_down: bool = False
    """The CPUs have slept and no key has been entered since, so no register may hold one."""


@dataclass(frozen=True)
class Exhibit(Evidence):
    """Evidence that gets a verdict of its own."""

    medium: Medium
    required_controls: ClassVar[Sequence[str]] = ("canary",)


@dataclass(frozen=True)
class ImageFile(Exhibit):
    image: Path
    """Valid until the guest goes on."""
    required_controls = ("every_byte_read", "canary")


@dataclass(frozen=True, kw_only=True)
class RamDump(ImageFile, CpuState):
    on_chip: Sequence[Fragment] = field(repr=False)
    """A control, if the machine has on-chip memory: samples of it, which must show every secret."""


@dataclass(frozen=True)
class Excerpts(Exhibit):
    fragments: Sequence[Fragment] = field(repr=False)
    must_show_key: Sequence[Fragment] | None = field(default=None, repr=False)
    """A control: fragments that were read the same way where the key is known to be."""
    required_controls = ("every_byte_read",)
