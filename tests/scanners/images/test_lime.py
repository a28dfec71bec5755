# SPDX-License-Identifier: MIT
"""LiME, and AVML, which shares its header."""

import gzip
import hashlib
import io
import struct

import cramjam
import pytest

from keytrace import UniformDecay, simulate_decay


def header(address: int, size: int, magic: int = 0x4C694D45, version: int = 1) -> bytes:
    return struct.pack("<IIQQ8x", magic, version, address, address + size - 1)


def lime(ranges: dict[int, bytes]) -> bytes:
    return b"".join(header(address, len(data)) + data for address, data in ranges.items())


def avml(ranges: dict[int, bytes]) -> bytes:
    image = b""
    for address, data in ranges.items():
        framed = bytes(cramjam.snappy.compress(data))
        image += header(address, len(data), 0x4C4D5641, 2) + framed + struct.pack("<Q", len(framed))
    return image


@pytest.mark.parametrize("write", [lime, avml])
def test_ranges_come_at_their_addresses(read, memory, write):
    ranges = {1 << 40: memory(5_000_001), 0x1000: memory(1), 0x9000: bytes(1 << 16)}
    found = read(write(ranges))
    assert (found.image.format, found.problems) == (write.__name__, "")
    assert found.layer() == ranges


@pytest.mark.parametrize("write", [lime, avml])
def test_key_can_span_adjacent_ranges(read, key, write):
    image = write({0x1000: bytes(4086) + key[:10], 0x2000: key[10:] + bytes(100)})
    assert read(image).find(key) == [("", 0x2000 - 10)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_enormous_declared_size_is_only_a_cut(read, key, pack):
    found = read(pack(header(0x1000, 1 << 62) + key))
    assert found.find(key) == [("", 0x1000)]
    assert "ends 32 bytes into the range at 0x1000" in found.problems


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("address", [0x100000, 1 << 33])
def test_range_that_ends_in_zeros_which_no_kernel_explains_is_a_problem(
    read, memory, pack, address
):
    ranges = {1 << 32: memory(4096), address: memory(8192) + bytes(3 << 20)}
    found = read(pack(lime(dict(sorted(ranges.items())))))
    assert f"3,145,728 bytes of zeros from {address + 8192:#x}" in found.problems
    assert found.layer() == ranges


def test_zeros_that_lime_cannot_have_made_up_are_no_problem(read, memory):
    assert not read(lime({0x1000: memory(8192) + bytes(3 << 20) + memory(4096)})).problems
    by_avml = {number << 24: memory(4096).ljust(1 << 24, b"\0") for number in (1, 2)}
    assert not read(lime(by_avml)).problems


def test_simulated_decay_of_a_guest_with_idle_video_memory_is_sound(read, memory):
    dump = avml({0xFD000000: memory(4096) + bytes(2 << 20), 0xFFFC0000: memory(1 << 18)})
    simulate_decay(read(dump).image.path, aged := io.BytesIO(), UniformDecay(0.3))
    found = read(aged.getvalue())
    assert (found.image.format, found.problems) == ("lime", "")


@pytest.mark.parametrize(
    ("write", "empty"),
    [
        (avml, header(1 << 24, 1 << 24, 0x4C4D5641, 2)),
        (avml, header(1 << 24, 1 << 24, 0x4C4D5641, 2) + bytes(8)),
        (lime, header(1 << 24, 1 << 24)),
    ],
    ids=["header", "empty-stream", "uncompressed"],
)
def test_avml_range_of_zeros_needs_no_bytes(read, memory, write, empty):
    low, high = {0x1000: memory(4096)}, {2 << 24: memory(4096)}
    found = read(write(low) + empty + write(high))
    assert (found.layer(), found.problems) == (low | high, "")


def test_header_copied_into_ram_does_not_move_a_cut_range(read, memory, key):
    ram = memory(4096) + header(0x500000, 1 << 20) + memory(4064) + key
    assert read(header(0, 1 << 20) + ram).find(key) == [("", 8192)]


def test_range_after_a_damaged_header_is_still_scanned(read, sample, key):
    image = bytearray(sample("ok.lime"))
    image[8224:8256] = bytes(32)
    found = read(image)
    assert "is not valid lime from offset 0x2020" in found.problems
    assert found.find(key) == [("file", 8256 + 0x1230)]


def test_avml_frame_with_a_wrong_checksum_is_scanned_and_reported(read, sample, key):
    image = bytearray(sample("incompressible.avml"))
    image[-100] ^= 1
    found = read(image)
    assert "fails its checksum" in found.problems
    assert found.find(key) == [("", 0x101230)]


def test_cut_avml_keeps_its_whole_frames(read, memory):
    data = memory(5 << 16)
    assert read(avml({0: data})[:-1000]).layer() == {0: data[: 4 << 16]}


@pytest.mark.parametrize("name", ["ok.lime", "ok.avml"])
def test_cut_is_noticed(assert_cuts_are_noticed, sample, name):
    assert_cuts_are_noticed(sample(name))


@pytest.mark.parametrize("algorithm", ["md5", "sha1", "sha256", "sha512"])
@pytest.mark.parametrize(
    ("name", "captured_as"),
    [("ok.lime", "ok.lime"), ("compressed.lime", "compressed.lime"), ("ok.lime.gz", "ok.lime")],
)
def test_digest_is_over_the_uncompressed_stream(
    read, sample, tmp_path, algorithm, name, captured_as
):
    (tmp_path / name).write_bytes(sample(name))
    digest_file = tmp_path / f"{captured_as}.{algorithm}"
    digest_file.write_text(hashlib.new(algorithm, sample("ok.lime")).hexdigest())
    assert not read(tmp_path / name).problems
    digest_file.write_text(hashlib.new(algorithm, b"another capture").hexdigest())
    assert "does not match its digest" in read(tmp_path / name).problems


def test_digest_reveals_a_cut_between_ranges(read, sample, tmp_path):
    (tmp_path / "image.sha1").write_text(hashlib.sha1(sample("ok.lime")).hexdigest())
    assert "does not match its digest" in read(sample("ok.lime")[:8224]).problems
