# SPDX-License-Identifier: MIT
"""Key material in one place. Each kind says in words what it is, and never quotes a key."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import BaseModel, Field


def optional() -> Any:
    """A field that is left out of the JSON unless it has a value."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Finding(BaseModel, frozen=True):
    kind: str
    address: int | None = None
    """Physical where the format has addresses, else a file offset."""
    layer: str = ""
    """The address space: "" for the main one, or a name such as "hibernation"."""
    length: int | None = None
    """The bytes of the image that the finding covers."""
    secret: str | None = None
    """The known secret that this gives away. None for any other key."""
    owner: str | None = None
    image: str | None = optional()
    where: str | None = optional()
    """A place that is not an address, such as a register."""

    @property
    def what(self) -> str:
        """The form in which the key shows."""
        return self.kind

    def _details(self) -> list[str | None]:
        return [self.what]

    @property
    def description(self) -> str:
        return ", ".join(filter(None, self._details()))

    @property
    def line(self) -> str:
        """For a finding that has a `where`."""
        return f"{self.where}: {', '.join(filter(None, (self.secret, self.what)))}"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Another kind's field is None, so that a list of several kinds reads alike."""
            return None if name in _FIELDS else super().__getattr__(name)


class _OfSecret(Finding, frozen=True):
    form: str | None = optional()

    @property
    def what(self) -> str:
        return self.form or self.kind

    def _details(self) -> list[str | None]:
        return [f"{self.length} bytes" if self.length else None, self.form]


class KeyMatch(_OfSecret, frozen=True):
    kind: Literal["key-match"] = "key-match"
    pieces: int | None = optional()
    """How many scattered words, or derived values side by side, make up the finding."""
    ordinary: bool | None = optional()
    """This part of a passphrase could be ordinary text, so it makes a scan inconclusive."""
    bit_errors: int | None = optional()

    def _details(self) -> list[str | None]:
        return [
            *super()._details(),
            f"{self.pieces} pieces" if self.pieces else None,
            f"bit errors: {self.bit_errors}" if self.bit_errors else None,
            "could be ordinary text" if self.ordinary else None,
        ]


class InRegister(_OfSecret, frozen=True, extra="allow"):
    """It keeps the further fields of whatever a search of the registers found."""

    kind: Literal["register"] = "register"


class Store(_OfSecret, frozen=True):
    kind: Literal["store"] = "store"
    offset: int | None = optional()
    """Where in that form of the secret the stored bytes begin."""
    times: int | None = optional()
    """How often the instruction made such a store."""
    stayed: int | None = optional()
    """The longest that a copy lasted before it was overwritten, in stores by the guest."""
    remains: bool | None = optional()
    """A copy was never overwritten. None if the store was not followed."""

    def _fate(self) -> str | None:
        if self.remains is None:
            return None
        return "never wiped" if self.remains else f"wiped by store +{self.stayed or 0:,}"

    def _details(self) -> list[str | None]:
        repeats = f"{self.times:,} times" if (self.times or 0) > 1 else None
        return [*super()._details(), repeats, self._fate()]

    @property
    def line(self) -> str:
        stored = f"{self.length} bytes of {self.secret}, {self.form} at {self.address or 0:#x}"
        return ", ".join(filter(None, (f"{self.where} stored {stored}", self._fate())))


class KeyStructure(Finding, frozen=True):
    """What can be found without knowing the key."""

    bits: int | None = optional()
    """The size of the key."""
    layout: str | None = optional()
    key: str | None = optional()
    """Hex, only when keys were asked for."""


class AesSchedule(KeyStructure, frozen=True):
    kind: Literal["aes-schedule"] = "aes-schedule"
    bit_errors: int | None = optional()
    partial: bool | None = optional()
    uncertain: bool | None = optional()
    """The schedule is real, but too little of it is intact to vouch for `key`."""

    @property
    def what(self) -> str:
        return f"AES-{self.bits} schedule"

    def _details(self) -> list[str | None]:
        return [
            *(self.what, self.layout),
            f"partial ({self.length} bytes)" if self.partial else None,
            f"bit errors: {self.bit_errors}" if self.bit_errors else None,
            "key uncertain" if self.uncertain else None,
        ]


class DerKey(KeyStructure, frozen=True):
    kind: Literal["der-key"] = "der-key"

    def _details(self) -> list[str | None]:
        return ["DER private key", self.layout, f"{self.bits} bits"]


_Kinds = KeyMatch | AesSchedule | DerKey | InRegister | Store
_FIELDS = {name for kind in get_args(_Kinds) for name in kind.model_fields}
AnyFinding = Annotated[_Kinds, Field(discriminator="kind")]
