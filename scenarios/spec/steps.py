# SPDX-License-Identifier: MIT
"""The parts of a scenario file that describe a test of the user's own."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from keytrace.model.secret import SecretKind
from keytrace.model.verdict import Expectation

MAX_SECRET_BYTES = 8192
MAX_PIPES = 7  # feed.c takes one more, for stdin

# Names become paths in the guest and among the evidence.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
Command = Annotated[str | list[str], Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class SecretSource(Section):
    """Fresh in every cell, unless it comes from a key file."""

    kind: SecretKind | None = None
    length: int | None = Field(default=None, ge=16, le=MAX_SECRET_BYTES)
    file: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.file and self.length:
            raise ValueError("a key file has its own length. Give `file` or `length`")
        return self


class Disk(Section):
    size_mib: int | None = Field(default=None, ge=1)
    image: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.size_mib) == bool(self.image):
            raise ValueError("give either `size_mib` or `image`")
        return self


class CommandStep(Section):
    run: Command
    """A line for the shell, or a program and its arguments."""
    stdin: str | None = None
    pipes: list[str] = Field(default=[], max_length=MAX_PIPES)
    """More secrets, each to be read once from /secret/NAME."""

    @property
    def secrets(self) -> list[str]:
        return [*([self.stdin] if self.stdin else []), *self.pipes]


class CheckpointStep(Section):
    checkpoint: Name
    expect: Expectation
    medium: Literal["ram", "disk"] = "ram"
    disk: int = Field(default=0, ge=0)
    secrets: list[str] = []
    """Those that count here, if not all."""


class Swap(Section):
    """Swap that is stacked on the swap disk, as encrypted swap is."""

    device: str
    unlock: CommandStep
    """Makes the device appear, before swap is turned on and again before a resume."""
