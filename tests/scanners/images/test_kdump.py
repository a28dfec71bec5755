# SPDX-License-Identifier: MIT
import struct
import subprocess
import zlib

import cramjam
import lzallright
import pytest

PAGE = 4096
COMPRESSORS = {
    0x00: bytes,
    0x01: zlib.compress,
    0x02: lzallright.LZOCompressor().compress,
    0x04: cramjam.snappy.compress_raw,
    0x20: cramjam.zstd.compress,
}


def kdump(pages: dict[int, bytes], flag=0x01, *, status=0, dump_level=1, split=0, bits=64) -> bytes:
    """From {page frame: page}, after diskdump_mod.h."""
    bitmap = sum(1 << frame for frame in pages).to_bytes(2 * PAGE, "little")
    header = b"KDUMP   \6".ljust(424 if bits == 64 else 412, b"\0")
    header += struct.pack("<5I", status | flag, PAGE, 1, 4, 16 * PAGE)
    sub_header = bytes(bits // 8) + struct.pack("<II", dump_level, split)
    offset, table, data = 6 * PAGE + 24 * len(pages), b"", b""
    for _, page in sorted(pages.items()):
        packed = bytes(COMPRESSORS[flag](page))
        table += struct.pack("<QIIQ", offset + len(data), len(packed), flag, 0)
        data += packed
    return header.ljust(PAGE, b"\0") + sub_header.ljust(PAGE, b"\0") + bitmap * 2 + table + data


def flatten(*writes: tuple[int, bytes]) -> bytes:
    header = struct.pack(">16sqq", b"makedumpfile", 1, 1).ljust(4096, b"\0")
    log = b"".join(struct.pack(">qq", offset, len(data)) + data for offset, data in writes)
    return header + log + struct.pack(">qq", -1, -1)


def test_qemu_kdump_equals_its_elf_dump(read, sample):
    assert read(sample("qemu.kdump")).layer() == read(sample("qemu.elf")).layer()


def test_dump_that_makedumpfile_rearranged_is_the_same(read, sample, tmp_path):
    subprocess.run(["makedumpfile", "-R", tmp_path / "r"], input=sample("qemu.kdump"), check=True)
    found = read(tmp_path / "r")
    assert (found.runs, found.problems) == (read(sample("qemu.kdump")).runs, "")


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("flag", COMPRESSORS)
def test_pages_come_at_their_addresses(read, memory, flag, bits):
    pages = {frame: memory(PAGE) for frame in [3, *range(32_700, 32_850)]}
    found = read(kdump(pages, flag, bits=bits))
    assert not found.problems
    assert found.layer() == {3 * PAGE: pages.pop(3), 32_700 * PAGE: b"".join(pages.values())}


@pytest.mark.parametrize(
    ("header", "problem"),
    [
        ({"dump_level": 31}, "filtered at dump level 31"),
        ({"status": 8}, "incomplete"),
        ({"split": 1}, "--reassemble"),
    ],
)
def test_dump_that_lacks_pages_is_a_problem(read, memory, header, problem):
    assert problem in read(kdump({1: memory(PAGE)}, **header)).problems


def test_damaged_page_is_named_and_its_neighbour_is_kept(read, memory):
    first = memory(PAGE)
    image = bytearray(kdump({1: first, 2: memory(PAGE)}))
    image[-50] ^= 1
    found = read(image)
    assert "damaged page at 0x2000" in found.problems
    assert found.layer() == {PAGE: first + bytes(PAGE)}


def test_problems_are_capped(read, memory):
    image = kdump({frame: memory(PAGE) for frame in range(100)})
    problems = read(image[:30_000].ljust(len(image), b"\xff")).image.problems
    assert len(problems) == 21
    assert "more problems" in problems[-1]


def test_later_flattened_write_wins(read):
    found = read(flatten((4, b"efghijkl"), (20, b"end"), (0, b"abcdEF"), (6, b"G")))
    assert found.layer() == {0: b"abcdEFGhijkl" + bytes(8) + b"end"}


def test_flattened_write_that_lands_on_the_header_is_a_problem(read, memory):
    image = kdump({1: memory(PAGE)})
    assert not read(flatten((0, image[:PAGE]), (PAGE, image[PAGE:]))).problems
    assert "lost the header" in read(flatten((0, image[:PAGE]), (0, image[PAGE:]))).problems


def test_flattened_write_that_another_covers_is_still_scanned(read, key):
    assert read(flatten((0, key), (0, bytes(40)))).find(key) == [("flattened", 4112)]


@pytest.mark.parametrize("lost", range(3))
def test_page_that_no_descriptor_leads_to_is_a_problem(read, memory, lost):
    image = bytearray(kdump({frame: memory(PAGE) for frame in range(3)}))
    table, other = 6 * PAGE, (lost + 1) % 3
    image[table + 24 * lost : table + 24 * lost + 24] = image[table + 24 * other :][:24]
    assert read(image).problems


def test_page_that_the_bitmap_lost_is_a_problem(read, memory):
    image = bytearray(kdump({frame: memory(PAGE) for frame in range(3)}))
    image[4 * PAGE] = 0b101
    assert "leaves some out" in read(image).problems


def test_cut_is_noticed(assert_cuts_are_noticed, memory):
    image = kdump({1: memory(PAGE), 9: memory(PAGE)})
    assert_cuts_are_noticed(image)


def test_cut_in_the_flattened_log_is_noticed(assert_cuts_are_noticed, memory):
    image = kdump({1: memory(PAGE), 9: memory(PAGE)})
    log = flatten((0, image[:500]), (500, image[500:]))
    assert_cuts_are_noticed(log)
