# SPDX-License-Identifier: MIT
import struct

import pytest

GIB = 1 << 30


def name(text: str) -> bytes:
    return bytes([len(text)]) + text.encode()


def stream(machine: str, block: str, size: int, pages: list[tuple[int, bytes]]) -> bytes:
    """After migration/savevm.c and migration/ram.c."""
    data = b"QEVM\0\0\0\3\7\0\0\0" + name(machine) + b"\1\0\0\0\2" + name("ram") + bytes(8)
    data += struct.pack(">Q", size | 0x04) + name(block) + struct.pack(">QQ", size, 0x10)
    data += b"\x7e\0\0\0\2\3\0\0\0\2"
    for offset, page in pages:
        data += struct.pack(">Q", offset | 0x08) + name(block) + page
    return data + struct.pack(">Q", 0x10) + b"\x7e\0\0\0\2\0"


@pytest.mark.parametrize("sample_name", ["qemu.migration", "qemu10.migration"])
def test_ram_equals_the_elf_dump(read, sample, sample_name):
    found = read(sample(sample_name))
    assert (found.image.format, found.problems) == ("qemu-migration", "")
    assert found.layer()[0][0x100000:] == read(sample("qemu.elf")).layer()[0][0x100000:]


@pytest.mark.parametrize(
    ("machine", "size", "offset", "address"),
    [
        ("pc-q35-7.2", 5 * GIB // 2, 2 * GIB, 2 * GIB),
        ("pc-q35-10.0", 11 * GIB // 4, 2 * GIB, 4 * GIB),
        ("pc-i440fx-7.2", 13 * GIB // 4, 3 * GIB, 3 * GIB),
        ("pc-i440fx-7.2", 7 * GIB // 2, 3 * GIB, 4 * GIB),
    ],
)
def test_ram_past_the_pci_hole_lies_above_4_gib(read, memory, machine, size, offset, address):
    page = memory(4096)
    assert read(stream(machine, "pc.ram", size, [(offset, page)])).layer() == {address: page}


def test_run_of_pages_is_broken_at_the_pci_hole(read, memory):
    pages = [(2 * GIB + step * 4096, memory(4096)) for step in range(-2, 3)]
    data = stream("pc-q35-7.2", "pc.ram", 3 * GIB, pages)
    for offset, _ in pages[1:]:
        named = struct.pack(">Q", offset | 0x08) + name("pc.ram")
        data = data.replace(named, struct.pack(">Q", offset | 0x28))
    ram = b"".join(page for _, page in pages)
    assert read(data).layer() == {2 * GIB - 8192: ram[:8192], 4 * GIB: ram[8192:]}


def test_ram_of_an_unknown_board_claims_no_physical_address(read, memory):
    page = memory(4096)
    found = read(stream("virt-7.2", "mach-virt.ram", 4096, [(0, page)]))
    assert (found.layer("mach-virt.ram"), found.layer(), found.problems) == ({0: page}, {}, "")


def test_missing_pages_are_a_problem(read, memory):
    found = read(stream("pc-q35-7.2", "pc.ram", 8192, [(0, memory(4096))]))
    assert "lacks some of its RAM" in found.problems


def test_mapped_ram_is_reported_and_scanned_without_addresses(read, sample, key):
    found = read(sample("qemu10-mapped-ram.migration"))
    assert "mapped-ram" in found.problems
    assert [layer for layer, _ in found.find(key)] == ["file"]


def test_device_state_is_scanned(read, sample):
    assert [layer for layer, _ in read(sample("qemu.migration")).find(b"fw_cfg")] == ["file"]


def test_cut_is_noticed(assert_cuts_are_noticed, sample):
    assert_cuts_are_noticed(sample("qemu.migration"))
