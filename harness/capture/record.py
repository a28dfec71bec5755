# SPDX-License-Identifier: MIT
"""What the `capture` and `canaries` programs say about their work."""

import re
from codecs import BOM_UTF8
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ValidationError

from keytrace.errors import KeytraceError

BLOCK = 4096
RECORD_SIZE = 16 * BLOCK  # as in capture.h


class RamRange(BaseModel):
    address: int
    size: int


class CaptureRecord(BaseModel):
    format_version: Literal[1]
    kernel: str
    kernel_build: str
    time: datetime
    sha256: str
    size: int
    ranges: list[RamRange]
    skipped: list[RamRange]
    """RAM that the kernel lists and LiME leaves out."""

    @classmethod
    def parse(cls, text: bytes, origin: object) -> Self:
        try:
            return cls.model_validate_json(text.removeprefix(BOM_UTF8).rstrip(b"\0"))
        except ValidationError:
            raise KeytraceError(
                f"{origin} holds no version 1 capture record. "
                "If the capture was cut short, capture again."
            ) from None

    def describes(self, size: int, sha256: str) -> bool:
        return (size, sha256) == (self.size, self.sha256)


def record_path(image: Path) -> Path:
    return image.with_name(f"{image.name}.json")


class Canaries(NamedTuple):
    value: bytes
    planted: int

    @classmethod
    def parse(cls, text: str, origin: object) -> Self:
        fields = re.fullmatch(
            r"keytrace-canaries 1 ([1-9][0-9]{0,17}) ([0-9a-f]{32})",
            text.removeprefix("\ufeff").strip(),
        )
        if not fields:
            raise KeytraceError(
                f"{origin} is not what `canaries` or `keytrace capture --prepare` prints."
            )
        return cls(bytes.fromhex(fields[2]), int(fields[1]))
