# SPDX-License-Identifier: MIT
"""A key in hex: with any spacing and case, `0x` or `\\x`, or as an array in C or Python."""

import re

from keytrace.scanners.keyfile.key import Unusable

SHORTEST = 16
"""Fewer digits than this are a passphrase, such as 123456 or decade."""

_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_SEPARATORS = re.compile(r"""[\s,:;"'\[\]{}()]+|(?=\\x)""")
_DASHED_BYTES = re.compile(r"\b[0-9a-f]{2}(?:-[0-9a-f]{2}\b)+")
_OFFSET = re.compile("0{6,8}")
_GROUP = re.compile(r"(0x|\\x)?([0-9a-f]+)")
_PREFIX_OR_PUNCTUATION = re.compile(r"0x|\\x|[^a-z0-9]")


def parse(text: str) -> bytes | None:
    """Return None for text that is not hex throughout."""
    text = _COMMENT.sub("", "\n".join(text.lower().splitlines()))
    text = _DASHED_BYTES.sub(lambda match: match[0].replace("-", " "), text)
    matches = [_GROUP.fullmatch(word) for word in _SEPARATORS.split(text) if word]
    groups = [match[2] for match in matches if match]
    if len(groups) < len(matches) or sum(map(len, groups)) < SHORTEST:
        return None
    widths = set(map(len, groups))
    prefixed = sum(1 for match in matches if match and match[1])
    if _are_decimal_bytes(groups) and not prefixed:
        raise Unusable("looks like a list of bytes in decimal. Write the key in hex.")
    if _OFFSET.fullmatch(groups[0]) and len(widths) > 1 and len(groups[0]) > len(groups[1]):
        raise Unusable("is a hex dump with offsets. Write the key with `xxd -p`.")
    if max(widths) <= 2 and (prefixed or 2 in widths):
        groups = [group.zfill(2) for group in groups]
    elif prefixed > 1 and len(widths) > 1:
        raise Unusable("has hex words of different widths. Give each word its leading zeros.")
    digits = "".join(groups)
    if len(digits) % 2:
        raise Unusable(
            f"has {len(digits)} hex digits, an odd number. Check that the key was copied whole "
            "or, if it is a passphrase, start the file with `passphrase:`."
        )
    return bytes.fromhex(digits)


def _are_decimal_bytes(groups: list[str]) -> bool:
    return max(map(len, groups)) == 3 and all(g.isdigit() and int(g) < 256 for g in groups)


def holds_key(text: str) -> bool:
    """Is there a key's worth of hex in the text, even with a typing error in its middle?"""
    packed = _PREFIX_OR_PUNCTUATION.sub("", text.lower())
    runs = [len(run) for run in re.split("[^0-9a-f]", packed)]
    return any(sum(runs[index : index + 2]) >= 30 for index in range(len(runs)))
