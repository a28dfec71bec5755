# SPDX-License-Identifier: MIT
"""Variants of VMware's and Windows's files, written from descriptions of their formats."""

import struct

import pytest

from tests.owners.containers import bitmap_dump, write_vmware

GROUP_START = 92


def block(name, data, *, padding, indices=(), kind=62):
    tag = bytes([len(indices) << 6 | kind, len(name)]) + name
    sizes = struct.pack(f"<{len(indices)}IQQH", *indices, len(data), len(data), padding)
    return tag + sizes + bytes(padding) + data


@pytest.fixture
def ram(memory):
    return {0: memory(8192), 1 << 32: memory(4096)}


def with_value(path, value, *, last):
    snapshot = path.read_bytes()
    at = len(snapshot) - 2 if last else GROUP_START
    path.write_bytes(snapshot[:at] + value + snapshot[at:])


@pytest.mark.parametrize("padding", [0, 6, 4000])
def test_padded_value_is_passed_over(read, ram, tmp_path, padding):
    write_vmware(path := tmp_path / "vm.vmsn", ram)
    with_value(path, block(b"hotSet", b"\xff" * 100, padding=padding), last=False)
    found = read(path)
    assert (found.layer(), found.problems) == (ram, "")


@pytest.mark.parametrize("regions", [True, False])
@pytest.mark.parametrize("last", [True, False])
def test_snapshot_may_hold_its_ram_itself(read, ram, tmp_path, regions, last):
    write_vmware(path := tmp_path / "vm.vmsn", ram, regions=regions)
    (tmp_path / "vm.vmem").unlink()
    whole = b"".join(ram.values())
    with_value(path, block(b"Memory", whole, padding=6, indices=(0, 0)), last=last)
    found = read(path)
    assert (found.layer(), found.problems) == (ram if regions else {0: whole}, "")
    assert read(path.read_bytes()[:-1000]).problems


def test_compressed_ram_in_a_snapshot_is_a_problem(read, ram, tmp_path):
    write_vmware(path := tmp_path / "vm.vmsn", ram)
    with_value(path, block(b"Memory", b"packed", padding=0, indices=(0, 0), kind=63), last=True)
    assert "compressed" in read(path).problems


@pytest.mark.parametrize(("signature", "is_whole"), [(b"FDMP", True), (b"SDMP", False)])
def test_dump_of_a_live_windows_kernel_has_physical_addresses(read, ram, signature, is_whole):
    dump = bytearray(bitmap_dump(ram, signature))
    struct.pack_into("<I", dump, 0xF98, 6)
    found = read(dump)
    assert (found.layer(), not found.problems) == (ram, is_whole)
