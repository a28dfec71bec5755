# SPDX-License-Identifier: MIT
"""A key in base64, in either alphabet of RFC 4648, on one line or wrapped."""

import base64
import re

_DIGITS = re.compile(r"[A-Za-z0-9+/_-]+={0,2}")
_SHORTEST_LINE = 32
_WORD = re.compile(r"([A-Za-z0-9+/_-]{22,})(==)?")
_LONG_WORD = 40


def parse(text: str) -> bytes | None:
    """Return None for text that is not base64 throughout."""
    *full_lines, last = text.split() or [""]
    widths = set(map(len, full_lines))
    is_wrapped = len(widths) == 1 and min(widths) >= max(len(last), _SHORTEST_LINE)
    if (full_lines and not is_wrapped) or not _DIGITS.fullmatch(text := "".join(text.split())):
        return None
    try:
        return _decode(text.rstrip("="))
    except ValueError:
        return None


def shifted_readings(text: str) -> dict[str, bytes]:
    """What it would decode to without stray digits in front, which garble every byte."""
    digits = "".join(text.split()).rstrip("=")
    readings = {}
    for strays in (1, 2, 3):
        rest = digits[strays:]
        # A last digit that is left over makes no byte.
        whole = rest[:-1] if len(rest) % 4 == 1 else rest
        readings[f"base64-decoded from digit {strays + 1}"] = _decode(whole)
    return readings


def _decode(digits: str) -> bytes:
    return base64.b64decode(digits + "==", b"-_")


def holds_key(text: str) -> bool:
    """Is there a word that looks like 16 or more random bytes, and not like words run together?"""
    return any(
        (padding or len(word) >= _LONG_WORD)
        and len(re.findall("[A-Z]", word)) > min(len(word), _LONG_WORD) // 8
        and len(re.findall("[a-z]", word)) > min(len(word), _LONG_WORD) // 8
        for word, padding in _WORD.findall(text)
    )
