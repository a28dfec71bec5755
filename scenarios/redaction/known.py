# SPDX-License-Identifier: MIT
"""Finds the known secrets in a text, whole or in part, however they were printed.

Text and secret are compared without case, and without the bytes that printing adds or spoils. Any
run that they then share counts. A scan weighs such a run against chance, but here a doubtful one
is hidden too.
"""

import base64
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keytrace.harness.machine.serial import printable
from keytrace.model.secret import Secret
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.known.forms import AS_IS, form_sets
from keytrace.scenarios.redaction.escapes import readings, to_bytes
from keytrace.scenarios.redaction.shapes import Span

TEXT_RUN = 6
# There are thousands of these forms, and a log's numbers would share six hex digits with some.
ENCODED_RUN = 8
SHORTEST_PART = 4

# What wrapping, quoting and a console put in.
_PADDING = bytes(range(0x21)) + b"\x7f\"'\\?"
# For text whose accents or punctuation were replaced, and for digits with separators.
_ALL_BUT_ALPHANUMERICS = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())
_WORD = re.compile(rb"[0-9a-z\x80-\xff]{%d,}" % SHORTEST_PART)


@dataclass
class _Spellings:
    values: set[bytes] = field(default_factory=set)
    """The secrets and their derived values, as they are."""
    texts: set[bytes] = field(default_factory=set)
    encoded: set[bytes] = field(default_factory=set)


def secret_spans(text: str, secrets: Sequence[Secret]) -> Iterator[Span]:
    """Each takes in the whole of any word that it touches, which may be more of the secret."""
    spellings = _spell(secrets) if text else _Spellings()
    word_at = {
        at: word.span()
        for word in re.finditer(r"(?:\\x|[^\W_]|[^\0-\x7f])+", text)
        for at in range(*word.span())
    }
    for data, sources in readings(text):
        for first, end in _matches(data, spellings):
            start, stop = sources[first][0], sources[end - 1][1]
            yield word_at.get(start, (start, stop))[0], word_at.get(stop - 1, (start, stop))[1]


def _spell(secrets: Sequence[Secret]) -> _Spellings:
    spellings = _Spellings()
    for forms in (forms for secret in secrets for forms in form_sets(secret)):
        is_plain = forms.order == AS_IS and not forms.encoding
        (spellings.values if is_plain else spellings.encoded).update(map(bytes, forms.patterns))
    for value in spellings.values:
        text = value.decode(errors="replace")
        variants = set() if "\ufffd" in text else set(_variants(text))
        spellings.texts |= variants
        spellings.encoded |= {printable(value).encode(), base64.b32encode(value)}
        for each in variants | {value}:
            spellings.encoded |= {each, each.hex().encode(), " ".join(map(str, each)).encode()}
            spellings.encoded |= {base64.b64encode(each), base64.b64encode(each + b"\n")}
    return spellings


def _variants(text: str) -> Iterator[bytes]:
    for cased in (text, text.lower(), text.upper()):
        for form in ("NFC", "NFD", "NFKC", "NFKD"):
            yield unicodedata.normalize(form, cased).encode()
    # As a program that takes each byte for a character shows it, and one that writes Latin-1.
    yield printable(to_bytes(text.encode().decode("latin-1"))).encode()
    yield text.encode("latin-1", "replace")
    yield text.encode()


def _matches(data: bytes, spellings: _Spellings) -> Iterator[Span]:
    for value in spellings.values:
        for whole in {value, printable(value).encode()}:
            yield from _occurrences(whole, data)
    for ignored in (_PADDING, _ALL_BUT_ALPHANUMERICS):
        yield from _matches_ignoring(ignored, data, spellings)

    # One word of a passphrase is no sign of it, and may well be the name of its key file.
    words = {word for text in spellings.texts for word in _WORD.findall(text.lower())}
    shown = [found for found in _WORD.finditer(data.lower()) if found[0] in words]
    if len({found[0] for found in shown}) > 1:
        yield from (found.span() for found in shown)


def _matches_ignoring(ignored: bytes, data: bytes, spellings: _Spellings) -> Iterator[Span]:
    def fold(pattern: bytes) -> bytes:
        return pattern.translate(None, ignored).lower()

    folded, places = fold(data), [at for at, byte in enumerate(data) if byte not in ignored]
    parts, anywhere = set[bytes](), set[bytes]()
    for patterns, run in ((spellings.texts, TEXT_RUN), (spellings.encoded, ENCODED_RUN)):
        kept = {pattern: fold(pattern) for pattern in patterns}
        for start, end in _shared_runs(folded, kept.values(), run):
            yield places[start], places[end - 1] + 1
        for pattern, short in kept.items():
            # The few letters that a binary key holds by chance are not the key.
            if 0 < len(short) < run and 2 * len(short) >= len(pattern.decode(errors="replace")):
                (anywhere if len(short) >= SHORTEST_PART else parts).add(short)
    # What is left of a text that was cut short, or lost its start.
    for text in map(fold, spellings.texts):
        for size in range(SHORTEST_PART, min(len(text), TEXT_RUN)):
            parts |= {text[:size], text[-size:]}

    for part in parts | anywhere:
        for first, last in _occurrences(part, folded):
            start, end = places[first], places[last - 1] + 1
            in_word = data[start - 1 : start].isalnum() or data[end : end + 1].isalnum()
            if part in anywhere or not in_word:
                yield start, end


def _occurrences(pattern: bytes, data: bytes) -> Iterator[Span]:
    at = -1
    while pattern and (at := data.find(pattern, at + 1)) >= 0:
        yield at, at + len(pattern)


def _shared_runs(data: bytes, patterns: Iterable[bytes], size: int) -> Iterator[Span]:
    """The data holds no zero byte, so no run is shared across two patterns."""
    shared = np.isin(_runs(data, size), _runs(b"\0".join(patterns), size))
    return ((at, at + size) for at in np.flatnonzero(shared).tolist())


def _runs(data: bytes, size: int) -> Array:
    """Each run of up to eight bytes as one number."""
    if len(data) < size:
        return np.empty(0, np.uint64)
    windows = sliding_window_view(np.frombuffer(data, np.uint8), size)
    return np.pad(windows, ((0, 0), (0, 8 - size))).view(np.uint64).ravel()
