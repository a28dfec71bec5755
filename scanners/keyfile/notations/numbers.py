# SPDX-License-Identifier: MIT
"""Bytes written as numbers: hex, a dump, or an array or string of bytes in a program."""

import ast
import re
import warnings
from dataclasses import replace

from keytrace.scanners.keyfile.key import KIND_BY_SIZE, Key, Unusable, key_of_size
from keytrace.scanners.keyfile.notations import hex_dump, hex_text

_ARRAY = re.compile(r"[\w\[\] .&!<>]{0,32}?[({\[]+\s*(-?\d[\s\w,-]{15,})[)}\]]+;?")
_CAST = re.compile(r"\((?:byte|char|uint8_t)\)\s*")
_BYTES_LITERAL = re.compile(r"""b(["'])(?=.*\\x).*\1""")
_DECIMAL_LIST = re.compile(r"-?\d{1,3}(?:[\s,]+-?\d{1,3}){9,},?")
_OCTAL_WORDS = re.compile(
    r"[01][0-7]{5}(?:\s+[01][0-7]{5}){7,}|[0-3][0-7]{2}(?:\s+[0-3][0-7]{2}){15,}"
)
_IDENTIFIER = re.compile(r"[0-9a-fA-F]{4,12}(?:-[0-9a-fA-F]{4,12})+")
_LONGEST_DECIMAL = 1300


def parse(text: str) -> Key | None:
    """Return None for text that is not numbers throughout. The caller gives the value its kind."""
    if is_identifier(text):
        return None
    if _OCTAL_WORDS.fullmatch(text):
        raise Unusable(hex_dump.NOT_READ)
    if key := hex_dump.parse(text):
        return replace(key, others=tuple(key_of_size(k.value, k.how) for k in key.others))
    if _BYTES_LITERAL.fullmatch(text):
        return Key(_literal(text), "bytes", how="a string of bytes")
    if array := _ARRAY.fullmatch(_CAST.sub("", text)):
        text = array[1].strip()
    if _DECIMAL_LIST.fullmatch(text) and re.search(r"\d{3}|-", text):
        values = [int(number) for number in re.findall(r"-?\d+", text)]
        if all(-128 <= value < 256 for value in values):
            return Key(bytes(value & 0xFF for value in values), "bytes", how="bytes in decimal")
    if not (value := hex_text.parse(text)):
        return None
    key = Key(value, "bytes", how="hex").also(*readings_of_passphrase(text))
    if width := hex_text.word_size(text):
        return key.also(key_of_size(hex_text.swapped(value, width), "words swapped"))
    return key


def is_array(text: str) -> bool:
    return bool(_ARRAY.fullmatch(_CAST.sub("", text)) or _BYTES_LITERAL.fullmatch(text))


def is_identifier(text: str) -> bool:
    """Groups of digits, as in a UUID or a recovery key, which programs take as text."""
    return bool(_IDENTIFIER.fullmatch(text))


def may_be_typed(text: str) -> bool:
    """Whether these numbers may be a passphrase too."""
    return bool(re.fullmatch(r"[0-9a-fA-F]+|[0-9a-fA-F]{3,}(?:[ ,:][0-9a-fA-F]+)+", text)) and (
        len(text) <= _LONGEST_DECIMAL
    )


def readings_of_passphrase(text: str) -> list[Key]:
    if is_identifier(text) and len(digits := text.replace("-", "")) % 2 == 0:
        return [key_of_size(bytes.fromhex(digits), "hex-decoded")]
    if not (text.isascii() and text.isdigit() and len(text) <= _LONGEST_DECIMAL and int(text)):
        return []
    size = (int(text).bit_length() + 7) // 8
    # One key in 256 starts with a zero byte.
    size += size + 1 in KIND_BY_SIZE
    kind = KIND_BY_SIZE.get(size, "ec-scalar")
    return [Key(int(text).to_bytes(size), kind, how="a decimal number")]


def _literal(text: str) -> bytes:
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
    except (SyntaxError, ValueError):
        value = None
    if not isinstance(value, bytes):
        raise Unusable("has a damaged string of bytes. Write the key in hex.")
    return value
