# SPDX-License-Identifier: MIT
import struct
import subprocess
import sys

import pytest

PT_LOAD, PT_NOTE = 1, 4


def core(segments, *, bits=64, order="<", extended=False) -> bytes:
    """From (type, virtual, physical, data) for each segment, after elf(5)."""
    word, header_size, entry_size = ("Q", 64, 56) if bits == 64 else ("I", 52, 32)
    offset = header_size + entry_size * len(segments)
    table = b""
    for kind, virtual, physical, data in segments:
        fields = (offset, virtual, physical, len(data), len(data))
        if bits == 64:
            table += struct.pack(f"{order}II6Q", kind, 0, *fields, 0)
        else:
            table += struct.pack(f"{order}8I", kind, *fields, 0, 0)
        offset += len(data)
    section = struct.pack("<44xI16x", len(segments)) if extended else b""
    header = struct.pack(
        f"{order}4sBBB9xHHI3{word}I6H",
        *(b"\x7fELF", bits // 32, 1 if order == "<" else 2, 1, 4, 62, 1),
        *(0, header_size, offset if extended else 0, 0),
        *(header_size, entry_size, 0xFFFF if extended else len(segments), 64, extended, 0),
    )
    return header + table + b"".join(data for *_, data in segments) + section


@pytest.mark.parametrize(
    "layout", [{}, {"bits": 32}, {"order": ">"}, {"bits": 32, "order": ">"}, {"extended": True}]
)
def test_machine_core_has_physical_addresses(read, memory, layout):
    """VirtualBox leaves the virtual addresses at zero, and a vmcore has the kernel's."""
    low, high = memory(8192), memory(4096)
    found = read(core([(PT_LOAD, 0, 0, low), (PT_LOAD, 0xC0100000, 0x100000, high)], **layout))
    assert (found.image.format, found.problems) == ("elf", "")
    assert found.layer() == {0: low, 0x100000: high}


def test_registers_in_notes_are_scanned(read, memory, key):
    image = core([(PT_NOTE, 0, 0, key), (PT_LOAD, 0, 0x1000, memory(4096))])
    assert read(image).find(key) == [("file", image.index(key))]


def test_bytes_that_two_segments_share_are_given_once(read, memory):
    data = memory(8192)
    image = bytearray(core([(PT_LOAD, 1 << 40, 0x1000, data), (PT_LOAD, 1 << 41, 0x2000, b"")]))
    struct.pack_into("<4Q", image, 64 + 56 + 8, len(image) - 4096, 1 << 41, 0x2000, 4096)
    found = read(image)
    assert (found.layer(), found.problems) == ({0x1000: data}, "")


@pytest.mark.parametrize("field", [0, 32], ids=["type", "size"])
def test_ram_that_a_damaged_segment_leaves_out_is_a_problem(read, memory, field):
    image = bytearray(core([(PT_NOTE, 0, 0, memory(99)), (PT_LOAD, 0, 0x1000, memory(8192))]))
    struct.pack_into("<I", image, 64 + 56 + field, 4096)
    assert "no segment lists" in read(image).problems


def test_program_is_not_a_core(read):
    assert read(sys.executable).image.format == "raw"


def test_gcore_of_a_process_has_virtual_addresses(read, key, tmp_path):
    holder = (
        "import ctypes, sys\n"
        "PR_SET_PTRACER, ANY = 0x59616D61, ctypes.c_ulong(-1)\n"
        "ctypes.CDLL(None).prctl(PR_SET_PTRACER, ANY)\n"
        "held = ctypes.create_string_buffer(bytes.fromhex(input()))\n"
        "print(ctypes.addressof(held), flush=True)\n"
        "sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-S", "-c", holder], **pipes) as process:
        print(key.hex(), file=process.stdin, flush=True)
        address = int(process.stdout.readline())
        subprocess.run(["gcore", "-o", tmp_path / "core", str(process.pid)], check=True)
    found = read(tmp_path / f"core.{process.pid}")
    assert not found.problems
    start = max(start for start in found.layer("virtual") if start <= address)
    assert found.layer("virtual")[start][address - start :][:32] == key


@pytest.mark.parametrize("options", [["-c"], ["-l"], ["-l", "-F"]])
def test_core_that_makedumpfile_compressed_is_the_same(read, memory, tmp_path, options):
    ram, registers = memory(1 << 20), struct.pack("<III8s336x", 5, 336, 1, b"CORE")
    vmcore, kdump = tmp_path / "vmcore", tmp_path / "kdump"
    vmcore.write_bytes(core([(PT_NOTE, 0, 0, registers), (PT_LOAD, 0xFFFF8880 << 32, 4096, ram)]))
    flattened = "-F" in options
    command = ["makedumpfile", *options, vmcore, *([] if flattened else [kdump])]
    output = subprocess.run(command, check=True, capture_output=True).stdout
    found = read(output if flattened else kdump)
    assert (found.image.format, found.problems) == ("kdump", "")
    assert found.layer() == {4096: ram}


def test_cut_is_noticed(assert_cuts_are_noticed, memory):
    image = core([(PT_NOTE, 0, 0, memory(99)), (PT_LOAD, 0, 0x1000, memory(4096))])
    assert_cuts_are_noticed(image)
