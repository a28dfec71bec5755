# SPDX-License-Identifier: MIT
"""The values that a secret may stand for, and those that are computed from them."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Final

from keytrace.errors import KeytraceError
from keytrace.model.secret import Secret
from keytrace.scanners.known.information import is_distinctive, is_text
from keytrace.scanners.structures.aes.schedule import KEY_SIZES, round_keys

_NORMAL_FORMS: Final = ("NFC", "NFD", "NFKC", "NFKD")


def readings(secret: Secret) -> Iterator[Secret]:
    """The secret under the name "", its other readings, and each text in every normal form."""
    seen = set()
    for reading in _declared(secret):
        for each in (reading, *_normal_forms(reading)):
            if each.value not in seen:
                seen.add(each.value)
                yield each


def aes_keys(secret: Secret) -> dict[str, bytes]:
    """The distinctive AES keys in any reading of a secret, by the names that they have in it."""
    return {
        joined(reading.name, part): key
        for reading in _declared(secret)
        for part, key in _aes_keys(reading, secret.name).items()
    }


def derived_values(secret: Secret) -> dict[str, bytes]:
    """The values, other than its readings, that give the secret away."""
    values = {}
    for reading in _declared(secret):
        # What quotes a text is judged as part of that text, since it may be ordinary words.
        text = reading.value if is_text(reading) else b""
        for part, key in _aes_keys(reading, secret.name).items():
            for name, round_key in round_keys(key).items():
                if round_key not in reading.value and round_key[:8] not in text:
                    label = f"{name} of the {part}" if part else name
                    values[joined(reading.name, label)] = round_key
            if part and not text:
                values[joined(reading.name, part)] = key
    return values | {
        name or "derived": value
        for name, value in secret.derived.items()
        if value and name not in secret.readings
    }


def joined(*names: str) -> str:
    return ", ".join(filter(None, names))


def _declared(secret: Secret) -> list[Secret]:
    others = (Secret(name, secret.derived[name], kind) for name, kind in secret.readings.items())
    return [replace(secret, name=""), *filter(is_distinctive, others)]


def _normal_forms(reading: Secret) -> Iterator[Secret]:
    if reading.value.isascii() or not is_text(reading):
        return
    value, (start, end) = reading.value, reading.span or (0, len(reading.value))
    parts = [
        part.decode(errors="surrogateescape")
        for part in (value[:start], value[start:end], value[end:])
    ]
    for form in _NORMAL_FORMS:
        normal = [
            unicodedata.normalize(form, part).encode(errors="surrogateescape") for part in parts
        ]
        start, end, _ = accumulate(map(len, normal))
        yield Secret(joined(reading.name, form), b"".join(normal), "passphrase", span=(start, end))


def _aes_keys(reading: Secret, name: str) -> dict[str, bytes]:
    value, half = reading.value, len(reading.value) // 2
    keys = {}
    if reading.kind == "aes" or (reading.kind == "xts" and len(value) == 32):
        # Nothing in 32 bytes tells an XTS-AES-128 pair from an AES-256 key.
        keys[""] = value
    if reading.kind == "xts" or (reading.kind == "aes" and len(value) == 32):
        keys |= {"first half": value[:half], "second half": value[half:]}
    if any(len(key) not in KEY_SIZES for key in keys.values()):
        raise KeytraceError(
            f"the secret {name!r} has {len(value)} bytes, which is no {reading.kind} key. "
            'Give it the kind "bytes".'
        )
    return {part: key for part, key in keys.items() if is_distinctive(Secret(part, key))}
