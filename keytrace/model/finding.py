# SPDX-License-Identifier: MIT
"""What a scan reports. Nothing here holds key material unless keys were asked for."""

import json
from typing import Any, Literal

from pydantic import BaseModel, Field

Verdict = Literal["leak", "clean", "inconclusive"]
FindingKind = Literal["key-match", "aes-schedule", "der-key", "register", "store"]


def _detail() -> Any:
    """A field that only some findings have, and that the others leave out of their JSON."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Finding(BaseModel):
    """Key material in one place."""

    kind: FindingKind
    address: int | None = None
    """Physical where the format has addresses, else a file offset."""
    layer: str = ""
    """The address space: "" for the main one, or a name such as "hibernation"."""
    length: int | None = None
    """The bytes of the image that the finding covers."""
    secret: str | None = None
    """The known secret that this gives away. None for any other key."""
    owner: str | None = None
    image: str | None = _detail()
    where: str | None = _detail()
    """A place that is not an address, such as a register."""
    form: str | None = _detail()
    pieces: int | None = _detail()
    """How many scattered words, or derived values side by side, make up the finding."""
    ordinary: bool | None = _detail()
    """This part of a passphrase could be ordinary text, so it makes a scan inconclusive."""
    bits: int | None = _detail()
    """The size of the key."""
    layout: str | None = _detail()
    bit_errors: int | None = _detail()
    partial: bool | None = _detail()
    uncertain: bool | None = _detail()
    """The schedule is real, but too little of it is intact to vouch for `key`."""
    offset: int | None = _detail()
    """Where in that form of the secret a store's bytes begin."""
    times: int | None = _detail()
    """How often the instruction made such a store."""
    stayed: int | None = _detail()
    """The longest that a copy lasted before it was overwritten, in stores by the guest."""
    remains: bool | None = _detail()
    """A copy was never overwritten."""
    key: str | None = _detail()
    """Hex, only when keys were asked for."""


class ImageReport(BaseModel):
    path: str
    format: str
    bytes_scanned: int
    problems: list[str] = []
    owner_problem: str | None = _detail()
    """Why findings have no owner although symbols were given. It has no effect on the verdict."""


class SecretReport(BaseModel):
    name: str
    distinctive: bool = True
    """False for a value that any image may hold. It is not searched for, and its lengths are 0."""
    size: int = 0
    """In bytes."""
    longest_match: int = 0
    """The longest run of the secret's bytes, in any byte order or in a finding's text."""
    chance_match: int = 0
    """The longest run of any of its decoys."""
    shortest_detectable: int = 0
    """Any lone fragment of this many bytes would have been a finding."""


class ScanResult(BaseModel):
    format_version: Literal[1] = 1
    verdict: Verdict
    reason: str
    images: list[ImageReport]
    secrets: list[SecretReport] = []
    findings: list[Finding] = []
    findings_omitted: int = 0
    """How many more findings there were than are listed."""
    markers: dict[str, dict[str, int]] = {}
    """For each marker, its whole occurrences in each layer of the image."""

    def to_json(self) -> str:
        """In ASCII, since a path may be any bytes."""
        return json.dumps(self.model_dump(), indent=2)
