# SPDX-License-Identifier: MIT
"""What a scan reports. Nothing here holds key material unless keys were asked for."""

import json
from typing import Literal

from pydantic import BaseModel

from keytrace.model.finding import AnyFinding, optional
from keytrace.model.verdict import Verdict


class ImageReport(BaseModel):
    path: str
    format: str
    bytes_scanned: int
    problems: list[str] = []
    owner_problem: str | None = optional()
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
    findings: list[AnyFinding] = []
    findings_omitted: int = 0
    """How many more findings there were than are listed."""
    markers: dict[str, dict[str, int]] = {}
    """For each marker, its whole occurrences in each layer of the image."""

    def to_json(self) -> str:
        """In ASCII, since a path may be any bytes."""
        return json.dumps(self.model_dump(), indent=2)
