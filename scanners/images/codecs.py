# SPDX-License-Identifier: MIT
"""The block compressors that kernels and dump tools use, behind one signature.

Each takes the most that the block may expand to, releases the GIL, and returns None for a block
that is damaged or larger than that.
"""

from collections.abc import Callable
from typing import cast

import cramjam
import lzallright
from zlib_ng import zlib_ng

Block = bytes | bytearray | memoryview
Codec = Callable[[Block, int], bytes | bytearray | None]
# Its stubs declare an instance.
InflateError = cast(type[Exception], zlib_ng.error)


def lzo(block: Block, limit: int) -> bytes | None:
    try:
        data = lzallright.LZOCompressor.decompress(block, limit)
    except lzallright.LZOError:
        return None
    return data if len(data) <= limit else None


def deflate(block: Block, limit: int) -> bytes | None:
    decompressor = zlib_ng.decompressobj()
    try:
        data = decompressor.decompress(block, limit)
    except InflateError:
        return None
    return data if decompressor.eof and not decompressor.unused_data else None


def _bounded(decompress_into: Callable[[Block, bytearray], int]) -> Codec:
    def decompress(block: Block, limit: int) -> bytearray | None:
        data = bytearray(limit)
        try:
            del data[decompress_into(block, data) :]
        except cramjam.DecompressionError:
            return None
        return data

    return decompress


lz4 = _bounded(lambda block, data: cramjam.lz4.decompress_block_into(block, data, len(data)))
snappy = _bounded(cramjam.snappy.decompress_raw_into)
framed_snappy = _bounded(cramjam.snappy.decompress_into)
zstd = _bounded(cramjam.zstd.decompress_into)
