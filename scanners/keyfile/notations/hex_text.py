# SPDX-License-Identifier: MIT
"""A key in hex: with any spacing and case, `0x` or `\\x`, or as an array in C or Python."""

import re

from keytrace.scanners.keyfile.key import Unusable

SHORTEST = 16
"""Fewer digits than this are a passphrase, such as 123456 or decade."""

_SEPARATORS = re.compile(r"""[\s,:;"'\[\]{}()]+|(?=\\x)""")
_DASHED_BYTES = re.compile(r"\b[0-9a-f]{2}(?:-[0-9a-f]{2}\b)+")
_GROUP = re.compile(r"(0x|\\x)?([0-9a-f]+)")
_PREFIX_OR_PUNCTUATION = re.compile(r"0x|\\x|[^a-z0-9]")


def parse(text: str) -> bytes | None:
    """Return None for text that is not hex throughout."""
    text = _DASHED_BYTES.sub(lambda match: match[0].replace("-", " "), text.lower())
    matches = [_GROUP.fullmatch(word) for word in _SEPARATORS.split(text) if word]
    groups = [match[2] for match in matches if match]
    if len(groups) < len(matches) or sum(map(len, groups)) < SHORTEST:
        return None
    widths = set(map(len, groups))
    prefixed = sum(1 for match in matches if match and match[1])
    if max(widths) <= 2 and (prefixed or 2 in widths):
        groups = [group.zfill(2) for group in groups]
    elif prefixed > 1 and len(widths) > 1:
        raise Unusable("has hex words of different widths. Give each word its leading zeros.")
    digits = "".join(groups)
    if len(digits) % 2:
        if not prefixed and (digits.isdigit() or digits.isalpha()):
            return None
        raise Unusable(
            f"has {len(digits)} hex digits, an odd number. Check that the key was copied whole "
            "or, if it is a passphrase, start the file with `passphrase:`."
        )
    return bytes.fromhex(digits)


def word_size(text: str) -> int | None:
    """The bytes in each group, if the groups may be the words of a little-endian machine."""
    groups = [word.removeprefix("0x") for word in _SEPARATORS.split(text.lower()) if word]
    widths = set(map(len, groups))
    return min(widths) // 2 if len(groups) > 1 and widths in ({4}, {8}, {16}) else None


def swapped(value: bytes, width: int) -> bytes:
    return b"".join(value[at : at + width][::-1] for at in range(0, len(value), width))


def holds_key(text: str) -> bool:
    """Is there a key's worth of hex in the text, even with a typing error in its middle?"""
    packed = _PREFIX_OR_PUNCTUATION.sub("", text.lower())
    runs = [len(run) for run in re.split("[^0-9a-f]", packed)]
    return any(sum(runs[index : index + 2]) >= 30 for index in range(len(runs)))
