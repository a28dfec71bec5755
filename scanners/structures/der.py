# SPDX-License-Identifier: MIT
"""DER-encoded private keys: RSA (RFC 8017), EC (RFC 5915) and the curves of RFC 8410.

Each is recognised by its chain of tags and lengths, which begins with a version number. A key
inside PKCS #8 (RFC 5208) is reported at the start of that wrapper.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keytrace.model.finding import DerKey
from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.buffer import SpanBuffer
from keytrace.scanners.engine.listing import Listing
from keytrace.scanners.jit import compiled, inline, load8, load32, subroutine

KIND = "der-key"

_INTEGER, _OCTET_STRING, _SEQUENCE, _PARAMETERS, _PUBLIC_KEY = 0x02, 0x04, 0x30, 0xA0, 0xA1
# A version and the tag that follows it, as little-endian words.
_RSA, _EC, _PKCS8 = 0x02000102, 0x04010102, 0x30000102
_LAYOUTS = {_RSA: "rsa", _EC: "ec", _PKCS8: "rfc8410"}
_RFC8410_ARC = 0x652B0306
_MAX_WRAPPER = 512
_MIN_SECRET = 20
_BLOCK = 256

_KEY = np.dtype(
    [
        (name, "i8")
        for name in ("segment", "version", "start", "end", "secret", "secret_end", "size")
    ]
)


class DerSearch:
    def __init__(self, names: Mapping[bytes, str], listing: Listing, show_keys: bool) -> None:
        """`names` are those of the known secrets, by each value that one may stand for."""
        self._names = {value.lstrip(b"\0"): name for value, name in names.items()}
        self._listing = listing
        self._show_keys = show_keys

    def examine(self, buffer: SpanBuffer) -> Array:
        keys = buffer.scratch(_KEY, len(buffer.data) // _MIN_SECRET + 1)
        return keys[: _find_keys(buffer.data, buffer.live, buffer.segments, keys)].copy()

    def collect(self, buffer: SpanBuffer, keys: Array) -> None:
        listed = keys[: self._listing.room(KIND)]
        self._listing.omitted += buffer.count(keys) - len(listed)
        for segment, version, start, end, secret, secret_end, size in listed.tolist():
            layer, address = buffer.locate(segment, start)
            private = buffer.read(segment, secret, secret_end - secret).lstrip(b"\0")
            finding = DerKey(
                layer=layer,
                address=address,
                length=end - start,
                secret=self._names.get(private),
                bits=8 * size,
                layout=_LAYOUTS[version],
                key=buffer.read(segment, start, end - start).hex() if self._show_keys else None,
            )
            self._listing.add(finding)


@subroutine
def _field(data: Array, segment: Any, position: int, tag: int) -> tuple[Any, Any]:
    """Where the content of the field with this tag starts and ends, or zeros."""
    if not segment.start <= position <= segment.end - 4 or load8(data, position) != tag:
        return 0, 0
    length = np.int64(load8(data, position + 1))
    if length < 0x80:
        return position + 2, position + 2 + length
    if length == 0x81:
        return position + 3, position + 3 + load8(data, position + 2)
    if length == 0x82:
        length = np.int64(load8(data, position + 2)) << 8 | load8(data, position + 3)
        return position + 4, position + 4 + length
    return 0, 0


@subroutine
def _enclosing(data: Array, segment: Any, content: int, tag: int) -> tuple[int, int]:
    """Where the field whose content starts here starts and ends, or zeros."""
    for header in (4, 3, 2):
        start, end = _field(data, segment, content - header, tag)
        if start == content:
            return content - header, end
    return 0, 0


@subroutine
def _wrapper(data: Array, segment: Any, key: int) -> tuple[int, int]:
    """Where the PKCS #8 structure around this key starts and ends, or zeros."""
    octets, _ = _enclosing(data, segment, key, _OCTET_STRING)
    for version in range(octets - 5, max(octets - _MAX_WRAPPER, segment.start), -1):
        if (
            load32(data, version) == _PKCS8
            and _field(data, segment, version + 3, _SEQUENCE)[1] == octets
        ):
            return _enclosing(data, segment, version, _SEQUENCE)
    return 0, 0


@subroutine
def _is_filled(data: Array, start: int) -> bool:
    """False for a wiped key, or a program's template of one with code or text behind it."""
    changes = zeros = high = 0
    for position in range(start, start + _MIN_SECRET):
        byte = load8(data, position)
        changes += byte != load8(data, position - 1)
        zeros += byte == 0
        high += byte >= 0x80
    return changes >= _MIN_SECRET // 2 and zeros <= 4 and high > 0


@subroutine
def _parse(data: Array, segment: Any, position: int, key: Any) -> bool:
    """Fill in the key whose version number is at this position, if there is one."""
    version = load32(data, position)
    start, end = _enclosing(data, segment, position, _SEQUENCE)
    if not start:
        return False
    outer_start, outer_end = _wrapper(data, segment, start)
    if version == _RSA:
        modulus, modulus_end = _field(data, segment, position + 3, _INTEGER)
        _, exponent_end = _field(data, segment, modulus_end, _INTEGER)
        secret, secret_end = _field(data, segment, exponent_end, _INTEGER)
        size = modulus_end - modulus - (load8(data, modulus) == 0)
        # The five numbers after the private exponent are each half as long as the modulus.
        valid = size >= 64 and abs(secret_end - secret - size) <= 8
        valid = valid and abs(end - secret_end - 5 * size // 2) <= 32
    elif version == _EC:
        secret, secret_end = _field(data, segment, position + 3, _OCTET_STRING)
        size, rest = secret_end - secret, secret_end
        for tag in (_PARAMETERS, _PUBLIC_KEY):
            if rest < end:
                rest = _field(data, segment, rest, tag)[1] or rest
        valid = _MIN_SECRET <= size <= 72 and rest == end and (rest > secret_end or outer_start > 0)
    else:
        algorithm, algorithm_end = _field(data, segment, position + 3, _SEQUENCE)
        octets, _ = _field(data, segment, algorithm_end, _OCTET_STRING)
        secret, secret_end = _field(data, segment, octets, _OCTET_STRING)
        size = secret_end - secret
        valid = load32(data, algorithm) == _RFC8410_ARC and 32 <= size <= 57 and secret_end == end
    if not (valid and secret + _MIN_SECRET <= segment.end and _is_filled(data, secret)):
        return False
    key.start, key.end = (outer_start, outer_end) if outer_start else (start, end)
    key.version, key.secret, key.secret_end, key.size = version, secret, secret_end, size
    return bool(segment.own_start <= position < segment.own_end)


@inline
def _is_version(data: Array, position: int) -> Any:
    version, tag = load8(data, position + 2), load8(data, position + 3)
    return (
        (load8(data, position) == _INTEGER)
        & (load8(data, position + 1) == 1)
        & (
            (version == 0) & ((tag == _INTEGER) | (tag == _SEQUENCE))
            | (version == 1) & (tag == _OCTET_STRING)
        )
    )


@compiled
def _find_keys(data: Array, live: Array, segments: Array, keys: Array) -> int:
    count = number = 0
    for span in live:
        for block in range(span.start, span.end, _BLOCK):
            hits = np.uint8(0)
            for offset in range(_BLOCK):
                hits = np.uint8(hits | np.uint8(_is_version(data, block + offset)))
            for position in range(block, block + _BLOCK if hits else block):
                if not _is_version(data, position) or count == len(keys):
                    continue
                while number < len(segments) - 1 and position >= segments[number].end:
                    number += 1
                keys[count].segment = number
                count += _parse(data, segments[number], position, keys[count])
    return count
