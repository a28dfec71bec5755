# SPDX-License-Identifier: MIT
"""Small files that would cost much time, and signatures that are slightly wrong."""

import gzip
import struct

import pytest

from keytrace.errors import KeytraceError
from keytrace.scanners.images import limits, open_image
from tests.fuzz.image_corpus import RAM, WRAPPERS, sample
from tests.owners.containers import bitmap_dump, crash_dump
from tests.scanners.images.test_kdump import flatten
from tests.scanners.images.test_lime import avml, lime

MANY = 25_000
CRUMBS = {
    "lime": lambda: lime({0: b"x"}) * MANY,
    "lime-stream": lambda: gzip.compress(lime({0: b"x"}) * MANY),
    "avml": lambda: avml({0: b"x"}) * MANY,
    "gzip": lambda: gzip.compress(b"") * MANY,
    "migration": lambda: b"QEVM\0\0\0\3" + b"\x7e\0\0\0\2" * MANY,
    "flattened": lambda: flatten(*((at, b"x") for at in range(MANY))),
}


def walk(path, data):
    path.write_bytes(data)
    with open_image(path) as image:
        return sum(extent.size for extent in image.extents)


@pytest.mark.parametrize("name", CRUMBS)
def test_many_parts_that_hold_almost_nothing_are_refused(tmp_path, name):
    with pytest.raises(KeytraceError, match="hold almost nothing"):
        walk(tmp_path / "image", CRUMBS[name]())


def test_as_many_small_pages_are_read(tmp_path):
    assert walk(tmp_path / "image", lime({0: bytes(1024)}) * MANY) == 1024 * MANY


def test_many_overlapping_writes_are_refused(tmp_path):
    with pytest.raises(KeytraceError, match="10,000 overlapping"):
        walk(tmp_path / "image", flatten(*[(0, b"x")] * 10_001))


def test_unpacked_size_counts_against_the_outermost_file(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_UNPACKED", 4 << 20)
    once = gzip.compress(bytes(1 << 20)) * 64
    assert walk(tmp_path / "image", gzip.compress(bytes(4 << 20))) == 4 << 20
    assert walk(tmp_path / "image", once) == 64 << 20
    with pytest.raises(KeytraceError, match="100,000 times its size"):
        walk(tmp_path / "image", WRAPPERS["xz"](once))


def test_count_in_a_crash_dump_cannot_reach_into_its_ram(read):
    image = bytearray(crash_dump({**RAM, 1 << 30: bytes(1 << 20)}))
    struct.pack_into("<I", image, 0x88, 60_000)
    assert "cannot map" in read(image).problems


def test_crash_dump_that_is_cut_at_a_power_of_two_is_not_read_in_circles(read):
    assert "cannot map" in read(bitmap_dump(RAM)[:8192]).problems


@pytest.mark.parametrize("name", [*WRAPPERS, "avml", "kdump-1", "flattened-kdump"])
def test_flipped_bit_in_the_signature_of_a_compressed_format_is_a_problem(read, name):
    image = bytearray(sample(name).data)
    image[0] ^= 4
    assert "damaged signature" in read(image).problems


def test_limes_zlib_is_noticed_with_a_flipped_bit_and_a_damaged_first_block(read):
    image = bytearray(sample("lime-zlib").data)
    image[0] ^= 1
    image[24] ^= 0x4F
    assert "damaged signature" in read(image).problems
    assert not read(image[:2] + bytes(range(7, 200))).problems
