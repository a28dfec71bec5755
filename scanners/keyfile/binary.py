# SPDX-License-Identifier: MIT
"""Bytes that are not a raw key, although they are not UTF-8 either."""

import re
from math import comb

from keytrace.scanners.keyfile.key import KIND_BY_SIZE, Unusable

_CHANCE = 1e-5
"""How often one test may refuse a random key."""
_CHANCE_IF_SHORT = 0.02
_LONGEST_WEIGHED = 256
_SHORTEST_KEY = 16

# What text is mostly made of: in Latin script, and in others of one or two bytes a letter.
_TEXT = (
    bytes([*range(0x20, 0x7F), *b"\t\r\n"]),
    bytes([*range(0xC0, 0x100), *b" "]),
    bytes([*range(0x80, 0x100), *b" "]),
)
_CONTROL = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1f\x7f]")
_HEADING = re.compile(rb"[ -~]{20}|openssh-key-v1|\0\0\0.(?:ssh|ecdsa)-|\(\d+:[a-z-]{6}", re.DOTALL)
# RFC 9580, 5.5: a secret or public key packet, its length, version, date and algorithm.
_OPENPGP_KEY = re.compile(
    rb"(?:[\x94\x98\xc5\xc6].|[\x95\x99\xc5\xc6]..)[\x04-\x06].{4}"
    rb"(?:[\x01\x11][\x04-\x20]\0|[\x12\x13\x16][\x05-\x0a][\x2a\x2b]|[\x19-\x1c]\0\0\0)",
    re.DOTALL,
)
_KEY_STORES = (b"\xfe\xed\xfe\xed\0", b"\xce\xce\xce\xce\0")

OPENPGP = "is an OpenPGP key, which keytrace cannot read. Give its private number in hex."
_NEXT_STEPS = {"compressed": "Unpack it", "archive": "Unpack it", "encrypted": "Decrypt it"}


def refuse_container(data: bytes) -> None:
    from keytrace.scanners.signatures import identify_container

    if found := identify_container(data):
        what = found.kind if found.kind in ("compressed", "encrypted") else "a container"
        step = _NEXT_STEPS.get(found.kind, "Take the key out of it")
        raise Unusable(f"is {what} ({found.name}). {step}, and name the file that holds the key.")
    if _OPENPGP_KEY.match(data):
        raise Unusable(OPENPGP)
    if data.startswith(_KEY_STORES):
        raise Unusable("is a Java key store. Export the key from it.")


def refuse_structure(data: bytes) -> None:
    if _HEADING.search(data):
        raise Unusable(
            "mixes text and binary data in a format that keytrace does not know. "
            "Leave only the key in it."
        )


def refuse_text(data: bytes) -> None:
    """Which encoding a text is in cannot be told, and a program may hold it in another."""
    bare = data.removesuffix(b"\n").removesuffix(b"\r")
    line = bare[:_LONGEST_WEIGHED]
    if len(data) in KIND_BY_SIZE and re.fullmatch(rb"[ -~]*\0+", data):
        return  # Text that was padded with zeros to make a key.
    # A newline that is part of a raw key is a coincidence in itself.
    chance = _CHANCE if len(line) in KIND_BY_SIZE else _CHANCE * 256 ** (len(data) - len(bare))
    is_plain = not _CONTROL.search(line)
    if len(data) < _SHORTEST_KEY:
        chance = 1.0 if bare != data else _CHANCE_IF_SHORT
    if any(
        _share_of_keys(line, members) < (chance if is_plain else _CHANCE) for members in _TEXT
    ) or _is_wide(line):
        raise Unusable(
            "looks like text, but has control characters or is not in UTF-8. "
            "Save it as plain UTF-8 or, to trace these very bytes, write them in hex."
        )
    refuse_structure(data)


def _share_of_keys(data: bytes, members: bytes) -> float:
    """How many random keys have at least as many of these bytes."""
    size, share = len(data), len(members) / 256
    count = size - len(data.translate(None, members))
    tail = (comb(size, n) * share**n * (1 - share) ** (size - n) for n in range(count, size + 1))
    return sum(tail) if len(set(data)) > 4 else 1.0


def _is_wide(data: bytes) -> bool:
    """In UTF-16, every second byte names the script."""
    fewer, more = sorted(len(set(data[start::2])) for start in (0, 1))
    return len(data) >= _SHORTEST_KEY and fewer <= 2 and more >= 6
