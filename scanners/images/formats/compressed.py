# SPDX-License-Identifier: MIT
"""gzip, zlib, zstd, xz and bzip2 around any other image.

Specified in RFC 1952, RFC 1950, RFC 8878, "The .xz File Format" and bzip2's source. Their
signatures are short enough for raw memory to start with one. Then decompression fails, which is
a problem, and the bytes from that block on are left in the source to be scanned as they are.
"""

import bz2
import lzma
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from zlib_ng import zlib_ng

from keytrace.scanners.images.codecs import InflateError
from keytrace.scanners.images.format import HEAD_SIZE, Matcher, Wrapper, nearly, starts_with
from keytrace.scanners.images.formats import lime
from keytrace.scanners.images.limits import PartCount, check_unpacked_size
from keytrace.scanners.images.problems import cut_short
from keytrace.scanners.images.source import Source, StreamSource

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_WINDOW_LOG = 27
"""128 MiB of history: enough for `xz -9`, `zstd --ultra -22` and `zstd --long`."""

_INPUT_SIZE = 128 << 10
_SMALLEST_STEP, _LARGEST_STEP = 256, 512 << 10
_LIME_ZLIB = b"\x38\x8d"
_ZSTD = (b"\x28\xb5\x2f\xfd", *(bytes([0x50 + n]) + b"\x2a\x4d\x18" for n in range(16)))
_BZIP2 = [b"BZh%d" % n + block for n in range(1, 10) for block in (b"1AY&SY", b"\x17rE8P\x90")]


class _Inflater:
    """zlib behind the interface that the other decompressors share."""

    def __init__(self, wbits: int) -> None:
        self._zlib = zlib_ng.decompressobj(wbits)
        self.eof = False
        self.needs_input = True
        self.unused_data = b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        output = self._zlib.decompress(self._zlib.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(output) < max_length
        return output


_Decompressor = _Inflater | bz2.BZ2Decompressor | lzma.LZMADecompressor | zstd.ZstdDecompressor


def _unwrap(
    name: str, matches: Matcher, start: Callable[[], _Decompressor], source: Source
) -> Source:
    def blocks() -> Iterator[bytes]:
        members, unpacked = PartCount(source.problems, f"{name} streams"), 0
        try:
            while matches(bytes(source.peek(HEAD_SIZE))):
                before = unpacked
                for block in _member(source, start()):
                    unpacked += len(block)
                    check_unpacked_size(source.problems, unpacked, source.outermost.position)
                    yield block
                members.add(unpacked - before)
        except EOFError:
            source.problems.report(str(cut_short(f"inside its {name} stream")))
        except (InflateError, lzma.LZMAError, zstd.ZstdError, OSError) as error:
            source.problems.report(
                f"cannot be decompressed as {name} beyond offset {source.position:#x} ({error}). "
                f"Unpack it with another tool or, if it is not {name}, scan it with --raw."
            )

    inner = StreamSource(blocks(), source.problems)
    inner.outermost = source.outermost
    return inner


def _member(source: Source, decompressor: _Decompressor) -> Iterator[bytes]:
    """Decompress one stream. pigz, pzstd and `cat` put several in a file."""
    fed = produced = 0
    while not decompressor.eof:
        data = b""
        if decompressor.needs_input:
            source.skip(fed)
            data = bytes(source.peek(_INPUT_SIZE))
            if not (fed := len(data)):
                raise EOFError
        # A call that meets damage returns nothing, so keep each a small share of the whole.
        step = min(max(produced // 16, _SMALLEST_STEP), _LARGEST_STEP)
        output = decompressor.decompress(data, step)
        produced += len(output)
        yield output
    source.skip(fed - len(decompressor.unused_data))


def _is_zlib(head: bytes) -> bool:
    """One in 500 random files starts with a valid zlib header, so all but LiME's must inflate."""
    if head.startswith(_LIME_ZLIB):
        return True
    trial = zlib_ng.decompressobj()
    try:
        return len(trial.decompress(head, 1024)) == 1024 or trial.eof
    except InflateError:
        return False


def _resembles_limes_zlib(head: bytes) -> bool:
    """What follows the two bytes of header inflates to LiME, or at least starts as if it would."""
    if _start_inflating(head[2:]) == lime.SIGNATURE:
        return True
    # A block's first bytes are a Huffman table, which gives no output and which noise rarely fits.
    return nearly(_LIME_ZLIB)(head) and _start_inflating(head[2:16]) == b""


def _start_inflating(deflated: bytes) -> bytes | None:
    try:
        return zlib_ng.decompressobj(-zlib_ng.MAX_WBITS).decompress(deflated, len(lime.SIGNATURE))
    except InflateError:
        return None


def _wrapper(name: str, signatures: Sequence[bytes], start: Callable[[], _Decompressor]) -> Wrapper:
    matches = starts_with(*signatures)
    unwrap = partial(_unwrap, name, matches, start)
    return Wrapper(name, matches, unwrap, resembles=nearly(*signatures))


FORMATS = (
    _wrapper("gzip", [b"\x1f\x8b\x08"], lambda: _Inflater(16 + zlib_ng.MAX_WBITS)),
    Wrapper(
        "zlib",
        _is_zlib,
        partial(_unwrap, "zlib", _is_zlib, lambda: _Inflater(zlib_ng.MAX_WBITS)),
        resembles=_resembles_limes_zlib,
    ),
    _wrapper(
        "zstd",
        _ZSTD,
        lambda: zstd.ZstdDecompressor(
            options={zstd.DecompressionParameter.window_log_max: MAX_WINDOW_LOG}
        ),
    ),
    _wrapper(
        "xz",
        [b"\xfd7zXZ\x00"],
        lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=(1 << MAX_WINDOW_LOG) + (1 << 20)),
    ),
    _wrapper("bzip2", _BZIP2, bz2.BZ2Decompressor),
)
