# SPDX-License-Identifier: MIT
"""Names that the examined machine chose, made fit for a report. Any of them could be a key."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from keytrace.model.secret import Secret
from keytrace.scanners.known.forms import forms

WITHHELD = "<withheld>"
MAX_LENGTH = 200

# Ordinary names share shorter runs with a key by chance.
_SHARED_RUN = 6
# For the keys that nobody declared: 32 bits or more of hex, and base64's mix of characters.
_HEX = re.compile(r"(?:[0-9a-f][ :_-]?){8,}", re.IGNORECASE)
_BASE64_RUN = re.compile(r"[\w+/=-]{12,}", re.ASCII)


class Names:
    def __init__(self, secrets: Sequence[Secret]) -> None:
        self._secrets = secrets

    def show(self, name: bytes) -> str:
        text = name.decode(errors="replace")
        if "\ufffd" in text or not text.isprintable() or self._quotes_a_secret(name):
            return WITHHELD
        text = _BASE64_RUN.sub(_withhold_if_mixed, _HEX.sub(WITHHELD, text))
        return text if len(text) <= MAX_LENGTH else f"...{text[-MAX_LENGTH:]}"

    def _quotes_a_secret(self, name: bytes) -> bool:
        return any(secret.value in name for secret in self._secrets) or any(
            run in self._patterns for run in _runs(name)
        )

    @cached_property
    def _patterns(self) -> bytes:
        """No name holds a zero byte, so none matches across two patterns."""
        return b"\0".join(form.pattern for secret in self._secrets for form in forms(secret))


def _runs(name: bytes) -> Iterator[bytes]:
    return (name[at : at + _SHARED_RUN] for at in range(len(name) - _SHARED_RUN + 1))


def _withhold_if_mixed(run: re.Match[str]) -> str:
    """Paths and words are as long, but few of their letters are capitals."""
    capitals = sum(map(str.isupper, run[0]))
    return WITHHELD if capitals >= 4 and not run[0].isupper() else run[0]
