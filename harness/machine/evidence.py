# SPDX-License-Identifier: MIT
"""What a state hands over to be judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

Registers = dict[str, int]


class Fragment(NamedTuple):
    """Bytes that have a name and no address, such as a register."""

    where: str
    contents: bytes


@dataclass(frozen=True)
class Evidence:
    """What was seen at one checkpoint: an image, fragments, or only the registers."""

    checkpoint: str
    medium: str = "ram"
    """ram, swap, hibernation, registers, saved-registers, logs or stores."""
    image: Path | None = None
    """Valid until the state goes on."""
    registers: list[Registers] | None = field(default=None, repr=False)
    powered_down: bool = False
    """The CPUs have slept and no key has been entered since, so no register may hold one."""
    fragments: Sequence[Fragment] | None = field(default=None, repr=False)
    must_show_key: Sequence[Fragment] | None = field(default=None, repr=False)
    """A control: fragments that were read the same way where the key is known to be."""
    on_chip: Sequence[Fragment] = field(default=(), repr=False)
    """A control, if the machine has on-chip memory: samples of it, which must show every secret."""
    controls: Mapping[str, bool] = field(default_factory=dict)
    """Whatever else a clean verdict here depends on."""
    measures: Mapping[str, int] = field(default_factory=dict)
    """How much was looked at."""
