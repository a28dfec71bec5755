# SPDX-License-Identifier: MIT
import gzip
import os
import subprocess
import tempfile
import zlib

import pytest

from keytrace.errors import KeytraceError
from keytrace.scanners.images import open_image

TOOLS = ["gzip", "zstd", "xz", "bzip2"]


def pack(tool: str, data: bytes, *options: str) -> bytes:
    return subprocess.run(
        [tool, "-c", *options], input=data, capture_output=True, check=True
    ).stdout


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("name", ["ok.lime", "compressed.lime", "ok.avml", "qemu.kdump"])
def test_wrapper_changes_nothing(read, sample, tool, name):
    plain, packed = read(sample(name)), read(pack(tool, sample(name), "-1"))
    assert (packed.runs, packed.problems) == (plain.runs, "")
    assert packed.image.format == plain.image.format
    assert packed.image.wrappers == (tool, *plain.image.wrappers)


@pytest.mark.parametrize("tool", TOOLS)
def test_every_member_is_read(read, memory, tool):
    parts = [memory(600_000), b"", bytes(3 << 20), memory(7)]
    found = read(b"".join(pack(tool, part, "-1") for part in parts) + bytes(512))
    assert (found.runs, found.problems) == ({("", 0): b"".join(parts)}, "")


def test_pzstd_starts_with_a_skippable_frame(read, memory):
    data = memory(50_000)
    assert read(pack("pzstd", data)).runs == {("", 0): data}


def test_zlib_with_the_usual_header_is_read(read, memory):
    data = memory(50_000)
    assert read(zlib.compress(data)).runs == {("", 0): data}


@pytest.mark.parametrize("tool", TOOLS)
def test_cut_stream_is_read_as_far_as_it_goes(read, memory, tool):
    data = memory(1 << 20)
    packed = pack(tool, data, "-1")
    found = read(packed[: len(packed) // 2])
    assert f"ends inside its {tool} stream" in found.problems
    assert data.startswith(found.layer()[0])
    assert len(found.layer()[0]) > len(data) // 3


@pytest.mark.parametrize("tool", ["gzip", "xz"])
def test_wrong_checksum_is_a_problem_and_the_key_is_still_placed(read, sample, key, tool):
    packed = bytearray(pack(tool, sample("ok.lime")))
    packed[-6] ^= 1
    found = read(packed)
    assert f"cannot be decompressed as {tool}" in found.problems
    assert ("", 0x101230) in found.find(key)


@pytest.mark.parametrize("tool", TOOLS)
def test_cut_is_noticed(assert_cuts_are_noticed, sample, tool):
    assert_cuts_are_noticed(pack(tool, sample("ok.lime")))


def test_window_past_the_limit_is_a_problem(read, memory):
    assert "cannot be decompressed" in read(pack("zstd", memory(5000), "--long=30")).problems


def test_endless_nesting_is_refused(read):
    data = b"core"
    for _ in range(5):
        data = gzip.compress(data)
    with pytest.raises(KeytraceError, match="packed more than 4 times"):
        read(data)


def test_spooled_image_is_not_on_disk_in_the_clear(sample, key, tmp_path, monkeypatch):
    swap = bytes(4086) + b"SWAPSPACE2" + key * 128
    (tmp_path / "swap.gz").write_bytes(gzip.compress(swap))
    with (tmp_path / "spool").open("w+b") as spool:
        monkeypatch.setattr(
            tempfile, "TemporaryFile", lambda **_: os.fdopen(os.dup(spool.fileno()), "w+b")
        )
        with open_image(tmp_path / "swap.gz"):
            on_disk = (tmp_path / "spool").read_bytes()
    assert len(on_disk) == len(swap)
    assert key not in on_disk


def test_spool_without_room_is_refused(read, sample, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/nonexistent")
    with pytest.raises(KeytraceError, match="TMPDIR"):
        read(gzip.compress(sample("qemu.kdump"), 1))
