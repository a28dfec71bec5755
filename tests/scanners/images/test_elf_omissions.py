# SPDX-License-Identifier: MIT
"""Cores that lack memory, and sound ones that only look so."""

import gzip
import struct
import subprocess
from pathlib import Path

import pytest

from keytrace import Secret, scan
from keytrace.scanners.images.formats.elf import headers
from tests.scanners.images.test_elf import PT_LOAD, PT_NOTE, core

PAGE = 4096
READ_WRITE = 6
DIRECT_MAP = 0xFFFF8880 << 32
FIELDS = {"offset": 8, "memory_size": 40}


def note(owner):
    return (PT_NOTE, 0, 0, struct.pack("<III12s", 12, 0, 0, owner))


def edited(image, segment, **fields):
    image = bytearray(image)
    for name, value in fields.items():
        struct.pack_into("<Q", image, 64 + 56 * segment + FIELDS[name], value)
    return image


@pytest.fixture(scope="module")
def hider(tmp_path_factory):
    program = tmp_path_factory.mktemp("hider") / "hider"
    source = Path(__file__).with_name("hider.c")
    subprocess.run(["gcc", "-Wall", "-Werror", "-pthread", "-o", program, source], check=True)
    return program


def gdb_core(hider, folder, key, mode, *settings):
    (folder / "key").write_bytes(key)
    commands = (*settings, f"run {mode} < key", "gcore core")
    options = [word for command in commands for word in ("-ex", command)]
    subprocess.run(["gdb", "-nx", "-batch", *options, hider], cwd=folder, capture_output=True)
    return folder / "core"


@pytest.mark.parametrize(
    ("mode", "verdict"),
    [
        ("kept", "leak"),
        ("wiped", "clean"),
        *((mode, "inconclusive") for mode in ("excluded", "read-only", "no-access", "shared")),
    ],
)
def test_gcore_is_not_clean_without_the_page_of_the_key(hider, tmp_path, key, mode, verdict):
    path = gdb_core(hider, tmp_path, key, mode)
    for image in (path, gzip.compress(path.read_bytes(), 1)):
        assert scan(image, [Secret("key", key)]).verdict == verdict


@pytest.mark.parametrize(
    ("number", "is_pointer"),
    [
        (0x7F0012340000, True),
        (0x7F0012340010, False),
        (0x7F0100010000, False),
        (-(12 << 20), False),
    ],
    ids=["page", "inside-a-page", "half-overwritten", "negative"],
)
def test_only_what_looks_like_mmap_s_answer_tells_of_a_missing_page(read, number, is_pointer):
    starts = (0x550000000000, 0x7F0012345000, 0x7F0100020000, 0xFFFFFFFFFF600000)
    image = bytearray(core([(PT_LOAD, at, 0, struct.pack("<q", number)) for at in starts]))
    struct.pack_into("<I", image, 64 + 4, READ_WRITE)
    assert bool(read(image).problems) == is_pointer


def test_advice_gives_a_core_with_the_excluded_page(hider, tmp_path, key):
    advice = scan(gdb_core(hider, tmp_path, key, "no-access")).reason
    settings = [each for each in advice.split("`") if each.startswith("set ")]
    path = gdb_core(hider, tmp_path, key, "no-access", *settings)
    assert scan(path, [Secret("key", key)]).verdict == "leak"


@pytest.mark.parametrize(("level", "is_filtered"), [("0", False), ("1", True)])
def test_vmcore_that_makedumpfile_filtered_is_a_problem(read, memory, tmp_path, level, is_filtered):
    ram = memory(1 << 20) + bytes(4 << 20) + memory(1 << 20)
    registers = struct.pack("<III8s336x", 5, 336, 1, b"CORE")
    whole = core([(PT_NOTE, 0, 0, registers), (PT_LOAD, DIRECT_MAP, PAGE, ram)])
    (tmp_path / "vmcore").write_bytes(whole)
    command = ["makedumpfile", "-E", "-d", level, tmp_path / "vmcore", tmp_path / "out"]
    subprocess.run(command, check=True, capture_output=True)
    problems = read(tmp_path / "out").problems
    assert ("lacks 4,194,304 bytes of RAM" in problems, bool(problems)) == (is_filtered,) * 2


@pytest.mark.parametrize(("owner", "is_sound"), [(b"VBCORE", True), (b"CORE", False)])
def test_only_virtualbox_lists_device_memory_without_bytes(read, memory, owner, is_sound):
    image = core([note(owner), (PT_LOAD, 0, 0, memory(PAGE)), (PT_LOAD, 0, 0xFEE00000, b"")])
    assert (not read(edited(image, 2, memory_size=PAGE)).problems) == is_sound


def test_vmcore_with_erased_data_is_a_problem(read, memory):
    assert "erased" in read(core([note(b"ERASEINFO"), (PT_LOAD, 0, 0, memory(PAGE))])).problems


def test_ram_between_two_mappings_of_a_paging_dump_keeps_its_addresses(read, memory):
    pages = [memory(PAGE) for _ in range(3)]
    loads = [(PT_LOAD, DIRECT_MAP, 0, pages[0]), (0, 0, 0, pages[1])]
    loads += [(PT_LOAD, DIRECT_MAP + 2 * PAGE, 2 * PAGE, pages[2]), (PT_LOAD, 1, 0xFEE00000, b"")]
    found = read(edited(core([note(b"QEMU"), *loads]), 4, offset=2**64 - 1, memory_size=PAGE))
    assert (found.layer(), found.problems) == ({0: b"".join(pages)}, "")


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)], ids=["file", "gzip"])
def test_core_with_over_65535_segments_is_sound(key, monkeypatch, pack):
    # The true count is at the end, which in a stream of a real core's size is out of reach.
    monkeypatch.setattr(headers, "_MAX_LOOK_AHEAD", 1 << 20)
    loads = [(PT_LOAD, 0, 2 * PAGE * number, b"sixteen bytes...") for number in range(66_000)]
    result = scan(
        pack(core([*loads, (PT_LOAD, 0, 1 << 40, key)], extended=True)), [Secret("k", key)]
    )
    assert ([f.address for f in result.findings], result.images[0].problems) == ([1 << 40], [])
