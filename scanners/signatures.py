# SPDX-License-Identifier: MIT
"""Telling from its first bytes that a file is compressed, encrypted or an archive.

The rules are those of file(1). Many test only two or three bytes, and so fit one random key in a
hundred. A rule therefore counts only if it is shown to depend on enough bytes, and the common
formats with shorter signatures are known by their structure.
"""

import lzma
import re
import struct
import zlib
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from pure_magic_rs import MagicDb

HEAD_SIZE = 4096
"""No more of a file than this is looked at."""

Kind = Literal["compressed", "encrypted", "encrypted volume", "archive", "disk image"]


class Container(NamedTuple):
    kind: Kind
    name: str
    """Such as "LZ4 compressed data"."""


# By file(1)'s rule file, and by a pattern for the name where that file has other rules too.
_RULES: dict[str, tuple[Kind, str]] = {
    "compress": ("compressed", ""),
    "archive": ("archive", ""),
    "hardcoded": ("archive", r".*\btar archive"),
    "windows": ("archive", "Windows imaging"),
    "msdos": ("archive", "Microsoft Cabinet archive"),
    "android": ("disk image", "Android (sparse image|Backup)"),
    "filesystems": ("archive", "Squashfs|Linux Compressed ROM"),
    "partclone": ("disk image", ""),
    "virtual": ("disk image", ""),
    "aes": ("encrypted", ""),
    "crypto": ("encrypted", ".*encrypted"),
    "gnu": ("encrypted", ".*encrypted"),
    "keepass": ("encrypted", ""),
    "mcrypt": ("encrypted", ""),
    "pgp": ("encrypted", "PGP message|.*encrypted"),
    "ssl": ("encrypted", "openssl enc"),
    "luks": ("encrypted volume", ""),
}
# Zeros are too common in memory to count, and a passphrase may start with any short word.
_TELLING_BYTES, _TELLING_LETTERS = 4, 10
_SIGNATURE_AREA = 80
_TRIAL_OUTPUT = 1 << 20

_SHORT_SIGNATURES = {
    Container("compressed", "gzip compressed data"): rb"\x1f\x8b\x08[\0-\x1f]",
    Container("compressed", "bzip2 compressed data"): rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    Container("compressed", "compress(1) data"): rb"\x1f\x9d[\x8c-\x90]",
    Container("archive", "Zip archive data"): rb"PK(\x03\x04|\x05\x06|\x07\x08)",
    Container("disk image", "QEMU QED Image"): rb"QED\0\0",
}
# RFC 9580, 5.1 and 5.3: how the packets that hold a session key start, by their tag.
_SESSION_KEYS = {
    1: rb"(\x03.{8}|\x06(\0|\x15\x04.{20}|\x21\x06.{32}))[\x01\x02\x08\x10\x12\x19\x1a\x23\x24]",
    3: rb"(\x04[\x01-\x0d]|\x05[\x07-\x0d][\x01-\x03]|\x06.[\x07-\x0d][\x01-\x03].)[\0-\x04]",
}
_PGP_COMPRESSED, _PGP_MARKER, _PGP_ENCRYPTED = 8, 10, (9, 18, 20)


def identify_container(head: bytes) -> Container | None:
    """`head` is the whole file, or at least its first HEAD_SIZE bytes."""
    head = head[:HEAD_SIZE]
    for container, signature in _SHORT_SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return container
    if _inflates(head, 0, zlib.MAX_WBITS):
        return Container("compressed", "zlib compressed data")
    if _is_lzma(head):
        return Container("compressed", "LZMA compressed data")
    return _openpgp_message(head) or next(
        (found for found in _matches(head) if _is_telling(found, head)), None
    )


@cache
def _database() -> MagicDb:
    return MagicDb()


def _matches(head: bytes) -> Iterator[Container]:
    try:
        matches = _database().all_magics_buffer(head)
    except ValueError:
        return
    for match in matches:
        if rule := _RULES.get(match.source or ""):
            kind, pattern = rule
            if re.match(pattern, match.message):
                yield Container(kind, _name(match.message))


def _name(description: str) -> str:
    """Without the details after it, which can quote the file."""
    noun = r"archive|compressed|encrypted|enc'd|image|imaging|message|filesystem"
    named = re.match(rf"[\w !'./+-]*?\b({noun})( data| file)?\b", description, re.IGNORECASE)
    return named[0] if named else re.split(r"[\s,:;]", description)[0]


def _is_telling(found: Container, head: bytes) -> bool:
    """Count the bytes that cannot be changed without losing the match."""
    is_text = head.decode(errors="replace").isprintable() or (head.isascii() and 0 not in head)
    if found.name.endswith("tar archive"):
        return True  # It is known by the checksum of its header.
    missing = _TELLING_LETTERS if is_text else _TELLING_BYTES
    for at, byte in enumerate(head[:_SIGNATURE_AREA]):
        changed = (head[:at] + bytes([byte ^ bit]) + head[at + 1 :] for bit in (0x04, 0x10))
        if byte and not any(found in _matches(each) for each in changed):
            missing -= 1
            if not missing:
                return True
    return False


def _inflates(head: bytes, start: int, wbits: int) -> bool:
    trial = zlib.decompressobj(wbits)
    try:
        output = trial.decompress(head[start:])
    except zlib.error:
        return False
    if trial.eof:
        # Only zlib's own framing ends with a checksum.
        return wbits > 0 or not trial.unused_data
    return len(head) == HEAD_SIZE and bool(output)


def _is_lzma(head: bytes) -> bool:
    """The .lzma header has no signature: only the coder's settings, a window and a size."""
    if len(head) < 18:
        return False
    settings, window, size = struct.unpack_from("<BIq", head)
    is_usual_window = window.bit_count() <= 2 or window % (1 << 20) == 0
    if settings >= 225 or window < 4096 or window % 1024 or not is_usual_window:
        return False
    if (settings, size) == (0x5D, -1):
        return True
    # Zeros decode without an error under any settings.
    if not -1 <= size < 1 << 44 or bytes(6) in head[13:]:
        return False
    trial = lzma.LZMADecompressor(lzma.FORMAT_ALONE)
    try:
        trial.decompress(struct.pack("<BI", settings, _TRIAL_OUTPUT) + head[5:], _TRIAL_OUTPUT)
    except lzma.LZMAError:
        return False
    return not trial.unused_data if trial.eof else len(head) == HEAD_SIZE


def _openpgp_message(head: bytes) -> Container | None:
    """Session keys and then encrypted data, or else compressed data."""
    session_keys = 0
    for tag, start in _openpgp_packets(head):
        if tag in _SESSION_KEYS and re.match(_SESSION_KEYS[tag], head[start:], re.DOTALL):
            session_keys += 1
            if session_keys > 1:
                return Container("encrypted", "OpenPGP encrypted message")
        elif tag in _PGP_ENCRYPTED and session_keys:
            return Container("encrypted", "OpenPGP encrypted message")
        elif tag == _PGP_COMPRESSED and (
            (head.startswith(b"\1", start) and _inflates(head, start + 1, -zlib.MAX_WBITS))
            or (head.startswith(b"\2", start) and _inflates(head, start + 1, zlib.MAX_WBITS))
            or head.startswith(b"\3BZh", start)
        ):
            return Container("compressed", "OpenPGP compressed message")
        elif tag != _PGP_MARKER:
            break
    return None


def _openpgp_packets(head: bytes) -> Iterator[tuple[int, int]]:
    """The tag of each packet, and where its body starts (RFC 9580, 4.2)."""
    at = 0
    while at + 2 < len(head) and head[at] & 0x80:
        first, second, third = head[at : at + 3]
        if not first & 0x40:
            tag, width = first >> 2 & 0xF, (1, 2, 4, 0)[first & 3]
            length = int.from_bytes(head[at + 1 : at + 1 + width]) if width else len(head)
        elif second == 255:
            tag, width, length = first & 0x3F, 5, int.from_bytes(head[at + 2 : at + 6])
        elif 192 <= second < 224:
            tag, width, length = first & 0x3F, 2, (second - 192 << 8) + third + 192
        else:
            tag, width, length = first & 0x3F, 1, second if second < 192 else len(head)
        yield tag, at + 1 + width
        at += 1 + width + length
