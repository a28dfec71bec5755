# SPDX-License-Identifier: MIT
"""Finds what looks like data, for the keys that the host does not know."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

_NUMBERS = re.compile(
    r"""
      (?<![0-9a-z]) (?:0?x)?[0-9a-f]{1,5} (?: [\s,:;\\-]+ (?:0?x)?[0-9a-f]{1,5} \b ){3,}  # a dump
    | (?:0x)? [0-9a-f]{8,}                                     # a word
    | \b (?:0x)? (?=[a-f]*[0-9]) [0-9a-f]{7} \b                # one without its leading zero
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_NOT_NUMBERS = re.compile(
    r"""
      (?<![0-9a-fx]) (?:ed|x) (?:25519|448) (?= [a-f]{0,3}[g-z] | [^0-9a-z] | $ )  # a curve
    | \b 20\d\d-[01]\d-[0-3]\d [ T] [0-2]\d:[0-5]\d:[0-6]\d \b                     # a time
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# The column in which xxd, hexdump -C and the kernel repeat a row's bytes as text.
_DUMP_TEXT = re.compile(
    r"(?im)^.*?[0-9a-f]{4}:?(?: {1,2}(?:[0-9a-f]{2}){1,8}){1,32} {2,}(\S.{0,33})$"
)
_ESCAPED_BYTES = re.compile(r"(?i)(?:(?:\\x[0-9a-f]{2}|\\[0-3][0-7]{2}|%[0-9a-f]{2}).{0,6}?){4,}")
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]+(?:.{0,6}[^\0-\x7f]+)*")
_BASE64 = re.compile(r"\b([A-Za-z0-9+/]{16,})=*", re.ASCII)
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\+")
_WORD = re.compile(
    r"""
      [A-Z]? (?=[a-z]{2}) (?: (?<=[AEIOU]) | (?=[a-z]*[aeiouy]) ) (?![a-z]*[^aeiouy]{5}) [a-z]+
    | Ed | Id | Is | Of | To | AES | RSA | SHA | SSL | TLS | HMAC | bin | src | ssh | ssl | tmp
    """,
    re.VERBOSE,
)


def data_spans(text: str) -> Iterator[Span]:
    without_names = _NOT_NUMBERS.sub(lambda name: "_" * len(name[0]), text)
    yield from (found.span() for found in _NUMBERS.finditer(without_names))
    yield from (found.span(1) for found in _DUMP_TEXT.finditer(text))
    yield from (found.span() for found in _ESCAPED_BYTES.finditer(text))
    yield from (found.span() for found in _BASE64.finditer(text) if not _is_name(found[1]))
    for found in _BEYOND_ASCII.finditer(text):
        if "\ufffd" in found[0] or not found[0].isprintable():
            yield found.span()


def _is_name(run: str) -> bool:
    """A path or a name in camel case is made of words, where base64 changes case at random."""
    if not (any(map(str.isupper, run)) and any(map(str.islower, run))):
        return True
    parts = _NAME_PART.findall(run)
    return 3 * len(parts) <= len(run) and all(map(_WORD.fullmatch, parts))
