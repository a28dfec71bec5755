# SPDX-License-Identifier: MIT
import gzip
import random
import struct
import subprocess
import zlib

import cramjam
import lzallright
import pytest

PAGE = 4096
LZO, LZ4, UNCOMPRESSED = 4, 4 | 16, 2
COMPRESSORS = {
    LZO: lzallright.LZOCompressor().compress,
    LZ4: lambda data: bytes(cramjam.lz4.compress_block(data, store_size=False)),
}


def split(data: bytes, size: int) -> list[bytes]:
    return [data[at : at + size] for at in range(0, len(data), size)]


def hibernate(ram: dict[int, bytes], flags: int, *, shuffle: bool = False) -> bytearray:
    """A swap area as kernel/power/swap.c leaves it, from {address: whole pages}."""
    frames, saved = [], []
    for address, data in ram.items():
        for frame, page in enumerate(split(data, PAGE), address // PAGE):
            frames.append(frame if any(page) else frame | 1 << 63)
            saved += [page] if any(page) else []
    frame_list = split(struct.pack(f"<{len(frames)}Qq", *frames, -1), PAGE)
    stream = b"".join(page.ljust(PAGE, b"\0") for page in frame_list + saved)
    total = 1 + len(frame_list) + len(saved)
    written = [struct.pack("<416xQQQ", len(saved), total, total * PAGE)]
    for chunk in split(stream, 32 * PAGE):
        if flags != UNCOMPRESSED:
            packed = COMPRESSORS[flags](chunk)
            chunk = struct.pack("<Q", len(packed)) + packed
        written += split(chunk, PAGE)

    slots = list(range(1, len(written) + len(written) // 511 + 2))
    if shuffle:
        random.Random(4).shuffle(slots)
    area = {}
    for first in range(0, len(slots), 512):
        map_slot, *entries = slots[first : first + 512]
        area.update(zip(entries, written[first // 512 * 511 :], strict=False))
        area[map_slot] = struct.pack(f"<{len(entries)}Q", *entries).ljust(PAGE - 8, b"\0")
        area[map_slot] += struct.pack("<Q", [*slots, 0][min(first + 512, len(slots))])
    crc = zlib.crc32(stream, 0xFFFFFFFF) ^ 0xFFFFFFFF
    area[0] = struct.pack("<1024xII", 1, len(slots)).ljust(4060, b"\0")
    area[0] += struct.pack("<IQI10s10s", crc, slots[0], flags, b"SWAPSPACE2", b"S1SUSPEND")
    return bytearray().join(area[slot].ljust(PAGE, b"\0") for slot in sorted(area))


def resume(area: bytearray) -> bytearray:
    area[4086:4096] = b"SWAPSPACE2"
    return area


@pytest.fixture
def ram(memory):
    """Enough for two map pages, three pages of frame numbers, and a short last chunk."""
    return {0x1000: memory(3 * PAGE), 0x100000: memory(1100 * PAGE), 1 << 36: memory(PAGE)}


@pytest.fixture
def small_ram(memory):
    return {0x100000: memory(100 * PAGE)}


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("flags", [LZO, LZ4, UNCOMPRESSED])
def test_image_gives_its_raw_bytes_and_its_pages(read, ram, flags, shuffle):
    area = hibernate(ram, flags, shuffle=shuffle)
    found = read(area)
    assert (found.image.format, found.problems) == ("hibernation", "")
    assert found.runs == {("", 0): area} | {("hibernation", at): data for at, data in ram.items()}


@pytest.mark.parametrize("flags", [LZO, LZ4])
def test_image_is_still_read_after_a_resume(read, small_ram, flags):
    found = read(resume(hibernate(small_ram, flags)))
    assert (found.layer("hibernation"), found.problems) == (small_ram, "")


@pytest.mark.parametrize(
    ("name", "key", "address"),
    [
        ("linux-lzo.hibernation", "de37cd05f97284895e44ef44c5b1787e", 0xF046F0),
        ("linux-lz4.hibernation", "c4afebfedd38bd5dafa72316517ca54c", 0xF806F0),
    ],
)
def test_key_in_a_real_image_is_where_the_ram_dump_had_it(read, sample, name, key, address):
    assert ("hibernation", address) in read(sample(name)).find(bytes.fromhex(key))


def test_image_is_read_through_a_wrapper(read, small_ram):
    assert read(gzip.compress(hibernate(small_ram, LZO))).layer("hibernation") == small_ram


def test_omitted_zero_pages_do_not_shift_the_rest(read, memory):
    first, last = memory(PAGE), memory(PAGE)
    found = read(hibernate({0: first + bytes(17_000 * PAGE) + last}, LZO))
    assert (found.layer("hibernation"), found.problems) == ({0: first, 17_001 * PAGE: last}, "")


@pytest.mark.parametrize("flags", [LZO, LZ4])
def test_chunks_are_recovered_after_mkswap(read, ram, flags, tmp_path):
    (path := tmp_path / "swap").write_bytes(hibernate(ram, flags))
    subprocess.run(["/sbin/mkswap", path], check=True, capture_output=True)
    found = read(path)
    assert (found.image.format, found.problems) == ("swap", "")
    assert found.layer("hibernation-remnant")[0].endswith(b"".join(ram.values()))


def test_chunks_are_recovered_after_swap_overwrote_the_map(read, small_ram, memory):
    area = resume(hibernate(small_ram, LZO))
    area[PAGE : 5 * PAGE] = memory(4 * PAGE)
    found = read(area)
    assert "old hibernation image" in found.problems
    assert found.layer("hibernation-remnant") == {0: small_ram[0x100000][31 * PAGE :]}


def test_tail_of_an_older_and_larger_image_is_recovered(read, ram, small_ram):
    area, newer = hibernate(ram, LZO), hibernate(small_ram, LZ4)
    area[: len(newer)] = newer
    found = read(area)
    assert found.layer("hibernation") == small_ram
    assert [layer for layer, _ in found.find(ram[1 << 36])] == ["hibernation-remnant"]


def test_flipped_literal_fails_the_crc(read, small_ram):
    area = hibernate(small_ram, LZO)
    area[area.index(small_ram[0x100000][50 * PAGE + 20 :][:16])] ^= 1
    assert "CRC32 does not match" in read(area).problems


def test_cut_image_keeps_its_whole_chunks(read, small_ram):
    found = read(hibernate(small_ram, LZ4)[:-PAGE])
    assert "cut short" in found.problems
    assert found.layer("hibernation") == {0x100000: small_ram[0x100000][: 95 * PAGE]}


def test_map_that_loops_is_a_problem(read, ram):
    area = hibernate(ram, LZO)
    struct.pack_into("<Q", area, 2 * PAGE - 8, 1)
    assert "damaged hibernation image" in read(area).problems


def test_uswsusp_image_is_a_problem(read, small_ram):
    area = hibernate(small_ram, LZO)
    area[4086:4096] = b"ULSUSPEND\0"
    assert "uswsusp" in read(area).problems


@pytest.mark.parametrize("page_size", [4096, 65536])
def test_plain_swap_is_given_as_it_is(read, key, tmp_path, page_size):
    (path := tmp_path / "swap").write_bytes(bytes(1 << 19) + key.ljust(1 << 19, b"\0"))
    subprocess.run(["/sbin/mkswap", f"-p{page_size}", path], check=True, capture_output=True)
    found = read(path)
    assert (found.image.format, found.problems) == ("swap", "")
    assert found.runs == {("", 0): path.read_bytes()}


@pytest.mark.parametrize("flags", [LZO, LZ4, UNCOMPRESSED])
def test_cut_is_noticed(assert_cuts_are_noticed, memory, flags):
    area = bytes(hibernate({0x1000: memory(40 * PAGE)}, flags))
    assert_cuts_are_noticed(area, shortest=PAGE)
