# SPDX-License-Identifier: MIT
"""Hibernation images that no swap header leads to."""

import gzip
import struct
import subprocess

import pytest

from keytrace.model.secret import Secret
from keytrace.scanners.scan import scan
from tests.scanners.images.test_swap import COMPRESSORS, LZ4, LZO, PAGE, hibernate
from tests.scanners.planting import noise

MBR = bytes(450) + b"\x83" + bytes(59) + b"\x55\xaa"
HEADERLESS = "hibernation-headerless"


def chunk(data, flags, page_size=PAGE):
    packed = COMPRESSORS[flags](data)
    stored = struct.pack("<Q", len(packed)) + packed
    return stored + bytes(-len(stored) % page_size)


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)], ids=["file", "gz"])
@pytest.mark.parametrize("before", [b"", noise(1536), MBR + bytes(31744)], ids=len)
@pytest.mark.parametrize("flags", [LZO, LZ4])
def test_every_chunk_is_recovered_wherever_the_area_lies(read, memory, flags, before, pack):
    ram = memory(1100 * PAGE)
    data = before + noise(PAGE) + hibernate({0x100000: ram}, flags)[PAGE:]
    found = read(pack(data))
    assert found.layer() == {0: data}
    assert found.layer(HEADERLESS)[0].endswith(ram)
    assert "outside any swap area" in found.problems


@pytest.mark.parametrize("flags", [LZO, LZ4])
def test_key_that_only_decompression_shows_is_found_after_wipefs(tmp_path, flags):
    """Each four bytes of the key occur earlier, so the compressor stores none of it in order."""
    key = noise(32)
    pieces = b"".join(key[at : at + 4] + noise(1, at) for at in range(28, -1, -4))
    ram = (bytes(64) + pieces + key).ljust(PAGE, b"\0")
    (path := tmp_path / "swap").write_bytes(hibernate({0: ram}, flags) + bytes(1 << 20))
    subprocess.run(["/sbin/wipefs", "--all", path], check=True, capture_output=True)
    assert scan(path, [Secret("key", key)], raw=True).secrets[0].longest_match < 8
    result = scan(path, [Secret("key", key)])
    assert (result.verdict, result.secrets[0].longest_match) == ("leak", 32)
    assert scan(path, [Secret("other", noise(32, 99))]).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("linux-lzo.hibernation", "de37cd05f97284895e44ef44c5b1787e"),
        ("linux-lz4.hibernation", "c4afebfedd38bd5dafa72316517ca54c"),
    ],
)
def test_chunk_that_linux_wrote_is_recovered(read, sample, name, key):
    found = read(bytes(3 * PAGE) + sample(name)[3 * PAGE :])
    assert HEADERLESS in dict(found.find(bytes.fromhex(key)))


@pytest.mark.parametrize("flags", [LZO, LZ4])
@pytest.mark.parametrize("page_size", [4096, 16384, 65536])
@pytest.mark.parametrize("fill", ["zeros", "noise", "half"])
def test_chunk_is_recovered_around_a_map_page(read, memory, flags, page_size, fill):
    data = {"zeros": bytes, "noise": noise, "half": memory}[fill](32 * page_size)
    stored = chunk(data, flags, page_size)
    page_map = struct.pack("<3Q", 700, 701, 702).ljust(page_size, b"\0")
    found = read(bytes(512) + stored[:page_size] + page_map + stored[page_size:])
    assert found.layer(HEADERLESS) == {0: data}


def test_chunks_beyond_a_smaller_new_swap_area_are_recovered(read, memory):
    ram = memory(100 * PAGE)
    area = hibernate({0: ram}, LZO)
    area[:PAGE] = struct.pack("<1024xII", 1, 9).ljust(PAGE - 10, b"\0") + b"SWAPSPACE2"
    assert read(MBR + area).layer(HEADERLESS) == {0: ram[31 * PAGE :]}


def test_lost_chunk_among_remnants_is_a_problem(read, memory):
    header = struct.pack("<1024xII", 1, 9).ljust(PAGE - 10, b"\0") + b"SWAPSPACE2"
    first, second, third = (chunk(memory(32 * PAGE), LZO) for _ in range(3))
    assert not read(header + first + second + third).problems
    assert "no longer decompress" in read(header + first + bytes(8) + second[8:] + third).problems


def test_places_that_only_look_like_chunks_are_not_tried_for_ever(read):
    sector = struct.pack("<Q", (2 << 20) - 8).ljust(509, b"\0") + b"\x11\0\0"
    assert "too many places" in read(sector * 5120).problems


def test_disk_with_too_many_swap_areas_is_a_problem(read):
    header = struct.pack("<1024xII", 1, 0).ljust(PAGE - 10, b"\0") + b"SWAPSPACE2"
    assert not read(MBR + header * 256).problems
    assert "more than 256 swap areas" in read(MBR + header * 257).problems
