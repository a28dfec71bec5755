# SPDX-License-Identifier: MIT
"""A key in base64 or base32 (RFC 4648), on one line or wrapped, or in Base58 or Z85."""

import base64
import re
import string
from contextlib import suppress

from keytrace.scanners.keyfile.key import KIND_BY_SIZE
from keytrace.scanners.keyfile.notations.checksummed import decode_base58

_DIGITS = re.compile(r"[A-Za-z0-9+/_-]+={0,2}")
_SHORTEST_LINE = 32
_WORD = re.compile(r"([A-Za-z0-9+/_-]{22,})(==)?")
_LONG_WORD = 40
_SHORTEST_KEY = 8
_LONGEST_PASSWORD = 512
_STRUCTURE = re.compile(r"""[\s"':;.,<>{}\[\]]|^\$\w+\$""")
_BASE32 = re.compile(r"[A-Z2-7]{13,}=*|(?=.*[2-7=])[a-z2-7]{16,}=*")
_Z85_DIGITS = f"{string.digits}{string.ascii_letters}.-:+=^!/*?&<>()[]{{}}@%$#"
_Z85 = re.compile(f"[{re.escape(_Z85_DIGITS)}]{{40}}")
_SHORT_TEXT = re.compile(rb"[!-~][ -~]{5,}\r?\n?")


def parse(text: str) -> bytes | None:
    """Return None for text that is not base64 throughout."""
    *full_lines, last = text.split() or [""]
    widths = set(map(len, full_lines))
    is_wrapped = len(widths) == 1 and min(widths) >= max(len(last), _SHORTEST_LINE)
    is_wrapped = is_wrapped and min(widths) % 4 == 0
    if (full_lines and not is_wrapped) or not _DIGITS.fullmatch(text := "".join(text.split())):
        return None
    try:
        return _decode(text.rstrip("="))
    except ValueError:
        return None


def decodings(text: str) -> dict[str, bytes]:
    """What the text stands for, in each notation in which it makes a plausible key."""
    found = {}
    data = parse(_longest_word(text) if is_most_of(text) else text) or parse(text)
    has_both_cases = not (text.islower() or text.isupper() or text.isdigit())
    if data and (
        len(data) in KIND_BY_SIZE
        or holds_key(text)
        or (has_both_cases and (len(data) >= _SHORTEST_KEY or is_short_text(data)))
    ):
        found["base64-decoded"] = data
    is_grouped = re.fullmatch(r"(?:\w{4}[ -])+\w{1,4}|[\w=\n]+", text)
    digits = re.sub(r"[\s-]", "", text) if is_grouped else text
    if _BASE32.fullmatch(digits):
        digits = digits.rstrip("=")
        with suppress(ValueError):
            found["base32-decoded"] = base64.b32decode(digits + "=" * (-len(digits) % 8), True)
    if has_both_cases and len(number := decode_base58(text)) in (32, 64):
        found["Base58-decoded"] = number
    if has_both_cases and _Z85.fullmatch(text):
        with suppress(OverflowError):
            found["Z85-decoded"] = b"".join(_z85_word(text[at : at + 5]) for at in range(0, 40, 5))
    return found


def _z85_word(digits: str) -> bytes:
    return sum(_Z85_DIGITS.index(c) * 85**place for place, c in enumerate(digits[::-1])).to_bytes(4)


def is_short_text(data: bytes) -> bool:
    return bool(_SHORT_TEXT.fullmatch(data))


def is_most_of(line: str) -> bool:
    """Whether a line is one random word among signs, as a generated password can be."""
    rest = line.replace(_longest_word(line), " ", 1)
    is_plain = len(rest) <= 5 or not (_STRUCTURE.search(line) or holds_key(rest))
    return len(line) <= _LONGEST_PASSWORD and not parse(line) and holds_key(line) and is_plain


def _longest_word(text: str) -> str:
    return max((match[0] for match in _WORD.finditer(text)), key=len, default="")


def shifted_readings(text: str) -> dict[str, bytes]:
    """What it would decode to without stray digits in front, which garble every byte."""
    text = _longest_word(text) if is_most_of(text) else text
    data = parse(text)
    if not (holds_key(text) and _DIGITS.fullmatch("".join(text.split()))) or (
        data and (len(data) in KIND_BY_SIZE or is_short_text(data))
    ):
        return {}
    digits = "".join(text.split()).rstrip("=")
    readings = {}
    for strays in range(bool(data), 4):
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
