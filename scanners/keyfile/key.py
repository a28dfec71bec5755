# SPDX-License-Identifier: MIT
"""What each kind of key file is parsed into: a secret that has no name yet."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from keytrace.model.secret import Secret, SecretKind
from keytrace.scanners.known.information import is_distinctive

KIND_BY_SIZE: dict[int, SecretKind] = {16: "aes", 24: "aes", 32: "aes", 48: "xts", 64: "xts"}
LEAVE_ONLY_THE_KEY = "Leave only the key in it or, if it is a passphrase, put `passphrase:` first."
ENCRYPTED = "is encrypted. Decrypt it, and name the file that holds the key."
ONLY_PUBLIC = "holds no private key, only public data. Name the private key's file."

_NOUNS: dict[SecretKind, str] = {
    "aes": "an AES key",
    "xts": "an XTS key",
    "ec-scalar": "a private number",
    "passphrase": "a passphrase",
}


class Unusable(Exception):
    """Its message finishes the sentence "the key file ...", and quotes nothing from the file."""


@dataclass(frozen=True)
class Key:
    value: bytes = field(repr=False)
    kind: SecretKind
    derived: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    how: str = ""
    """How the value was read, such as "base64-decoded". It quotes nothing from the file."""
    others: tuple["Key", ...] = ()
    """The other readings that fit."""
    span: tuple[int, int] | None = None

    @property
    def is_distinctive(self) -> bool:
        return is_distinctive(Secret("", self.value, self.kind, span=self.span))

    def via(self, step: str) -> "Key":
        """Note a step that led to all of these readings."""
        how = ", ".join(filter(None, (step, self.how)))
        return replace(self, how=how, others=tuple(other.via(step) for other in self.others))

    def also(self, *others: "Key") -> "Key":
        flat = (replace(each, others=()) for other in others for each in (other, *other.others))
        return replace(self, others=(*self.others, *flat))

    def describe(self) -> str:
        return ", and as ".join(
            f"{_NOUNS.get(key.kind, 'a secret')} of {len(key.value):,} bytes"
            + (f" ({key.how})" if key.how else "")
            for key in (self, *self._other_readings())
        )

    def named(self, name: str) -> Secret:
        derived, readings = dict(self.derived), {}
        for number, other in enumerate(self._other_readings(), 2):
            label = other.how if other.how not in ("", *derived) else f"reading {number}"
            start, end = other.span or (0, len(other.value))
            derived[label], readings[label] = other.value[start:end], other.kind
            derived |= {f"{label}, {part}": value for part, value in other.derived.items()}
        return Secret(name, self.value, self.kind, derived, readings, self.span)

    def _other_readings(self) -> Iterator["Key"]:
        seen = {(self.value, self.kind)}
        for other in self.others:
            if (other.value, other.kind) not in seen and other.is_distinctive:
                seen.add((other.value, other.kind))
                yield other


def key_of_size(value: bytes, how: str = "") -> Key:
    """For a key whose file does not name the cipher."""
    return Key(value, KIND_BY_SIZE.get(len(value), "bytes"), how=how)
