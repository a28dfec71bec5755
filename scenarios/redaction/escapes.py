# SPDX-License-Identifier: MIT
"""Reads text back into the bytes that a program was showing, and keeps each byte's place."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

_ESCAPE = re.compile(
    r"""
      (?: \\{1,8}x | [%=] | <(?=[0-9a-fA-F]{2}>) ) (?P<hex> [0-9a-fA-F]{2} )
    | \\{1,8} (?P<octal> [0-3][0-7]{2} )
    | \\{1,8}u (?P<pair> [dD][89abAB][0-9a-fA-F]{2} \\{1,8}u [dD][c-fC-F][0-9a-fA-F]{2} )
    | (?: \\{1,8}U000 | \\{1,8}[ux]\{ | \\{1,8}u(?=[0-9a-fA-F]{4}) | <U\+ )
      (?P<point> (?<=u) [0-9a-fA-F]{4} | [0-9a-fA-F]{1,5} ) [}>]?
    | (?P<entity> &\#?\w{2,8}; )
    | M- (?P<meta> \^[?-_] | [ -~] )     # cat -v
    | \\{1,8} (?P<control> [0abefnrtv] )
    | \^[@-_]
    | [?\x1b] \[ [0-9;]* [mK]            # colours, before or after the console's text is made safe
    | \n \[ \ * \d+\.\d{6} \]            # the kernel's stamp on the next line
    | \b 0x
    """,
    re.VERBOSE | re.ASCII,
)


class Reading(NamedTuple):
    data: bytes
    sources: list[tuple[int, int]]
    """For each byte, the span of text that it stands for."""


def to_bytes(text: str) -> bytes:
    """A byte of a command line that was not UTF-8 becomes that byte again."""
    return re.sub("[\ud800-\udc7f\udd00-\udfff]", "?", text).encode(errors="surrogateescape")


def readings(text: str) -> Iterator[Reading]:
    """As it stands, since a secret may hold what looks like an escape, and then unescaped."""
    pieces = [(to_bytes(character), (at, at + 1)) for at, character in enumerate(text)]
    yield _joined(pieces)
    if escapes := list(_ESCAPE.finditer(text)):
        for escape in reversed(escapes):
            pieces[escape.start() : escape.end()] = [(_meaning(escape), escape.span())]
        yield _joined(pieces)


def _joined(pieces: list[tuple[bytes, tuple[int, int]]]) -> Reading:
    sources = [span for data, span in pieces for _ in data]
    return Reading(b"".join(data for data, _ in pieces), sources)


def _meaning(escape: re.Match[str]) -> bytes:
    if digits := escape["hex"]:
        return bytes.fromhex(digits)
    if digits := escape["octal"]:
        return bytes([int(digits, 8)])
    if letter := escape["control"]:
        return bytes([b"\0\a\b\x1b\f\n\r\t\v"["0abefnrtv".index(letter)]])
    if pair := escape["pair"]:
        return bytes.fromhex(pair[:4] + pair[-4:]).decode("utf-16-be").encode()
    if digits := escape["point"]:
        return to_bytes(chr(int(digits, 16)))
    if entity := escape["entity"]:
        return html.unescape(entity).encode()
    if shown := escape["meta"]:
        return bytes([ord(shown[-1]) ^ (0x80 if len(shown) == 1 else 0xC0)])
    return b" "
