# SPDX-License-Identifier: MIT
"""What is traced. Targets declare secrets and scanners search for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

SecretKind = Literal["aes", "xts", "ec-scalar", "passphrase", "plaintext", "bytes"]


@dataclass(frozen=True)
class Secret:
    """A value that must not be found, under the name that findings give it.

    The kind says what else gives it away: an `aes` key has round keys, an `xts` key is two AES
    keys, an `ec-scalar` is a big-endian number whose padding is no part of it, and a `passphrase`
    is UTF-8 text. `plaintext` is a program's code or data, which shows only as it lies in memory.
    `derived` names any further values that reveal it.
    """

    name: str
    value: bytes = field(repr=False)
    kind: SecretKind = "bytes"
    derived: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    readings: Mapping[str, SecretKind] = field(default_factory=dict)
    """The kind of each derived value that may be the secret itself, such as its text decoded."""
    span: tuple[int, int] | None = None
    """Where the secret part of a text starts and ends, if the rest may be a label or a comment."""
