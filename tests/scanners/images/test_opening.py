# SPDX-License-Identifier: MIT
import errno
import gzip
import io
import os
import random
import subprocess
import sys
import tarfile
import zipfile

import pytest

from keytrace.errors import KeytraceError
from keytrace.scanners.images import image_from_bytes, open_image


def test_raw_image_is_given_whole(read, memory):
    data = memory(100_001)
    found = read(data)
    assert (found.image.format, found.image.size, found.problems) == ("raw", 100_001, "")
    assert found.runs == {("", 0): data}


def test_raw_option_skips_detection(read, sample):
    assert read(sample("ok.lime.gz"), raw=True).runs == {("", 0): sample("ok.lime.gz")}


@pytest.mark.parametrize("data", [b"", b"\x1f\x8b\x08 registers"])
def test_raw_blob_is_given_as_it_is(contents, data):
    assert b"".join(contents(image_from_bytes(data, "cpu0", raw=True)).runs.values()) == data


@pytest.mark.parametrize("name", ["ok.lime.gz", "ok.avml", "qemu.elf", "qemu.kdump", "padded.img"])
def test_pipe_gives_what_the_file_gives(read, sample, tmp_path, monkeypatch, name):
    expected = read(sample(name))
    with subprocess.Popen(["cat", tmp_path / "image"], stdout=subprocess.PIPE) as cat:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(cat.stdout))
        piped = read("-")
    assert (piped.runs, piped.problems) == (expected.runs, "")


def test_pipe_that_runs_dry_is_not_taken_for_the_end(read, monkeypatch):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.write(writer, b"so far")
    with os.fdopen(reader) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert "cannot be read to its end" in read("-").problems
    os.close(writer)


def test_file_that_reports_no_size_is_read(read):
    assert read("/proc/version").layer()[0].startswith(b"Linux version")


@pytest.mark.parametrize(
    ("name", "cause"), [("missing", "No such file"), (".", "Is a directory"), ("empty", "is empty")]
)
def test_unusable_path_is_refused(read, tmp_path, name, cause):
    (tmp_path / "empty").touch()
    with pytest.raises(KeytraceError, match=cause):
        read(tmp_path / name)


@pytest.mark.parametrize(("new_size", "problem"), [(5000, "shrank"), (200_000, "grew")])
def test_file_that_changes_size_is_a_problem(contents, memory, tmp_path, new_size, problem):
    data = memory(100_000)
    (path := tmp_path / "live").write_bytes(data)
    with open_image(path) as image:
        os.truncate(path, new_size)
        found = contents(image)
    assert problem in found.problems
    assert found.layer()[0] == data[:new_size].ljust(100_000, b"\0")


def test_read_error_loses_only_the_bad_page(read, memory, monkeypatch):
    data, bad, preadv = memory(1 << 17), range(0x11000, 0x12000), os.preadv

    def failing_disk(descriptor, buffers, offset):
        if offset in bad:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        room = bad.start - offset if offset < bad.start else None
        return preadv(descriptor, [buffers[0][:room]], offset)

    monkeypatch.setattr(os, "preadv", failing_disk)
    found = read(data)
    assert "offset 0x11000: Input/output error" in found.problems
    assert found.layer()[0] == data[: bad.start] + bytes(len(bad)) + data[bad.stop :]


@pytest.mark.parametrize("padding", [0, 300_000])
@pytest.mark.parametrize(
    "signature",
    [
        b"\x1f\x8b\x08",
        b"\x1f\x8b\x08\x04\0\0\0\0\0\0\xff\xff",
        b"\x38\x8d",
        b"\x78\x9c",
        b"\x28\xb5\x2f\xfd",
        b"\x50\x2a\x4d\x18\xff\xff\xff\x0f",
        b"\x50\x2a\x4d\x18\x00\x20\x00\x00",
        b"\xfd7zXZ\0",
        b"BZh91AY&SY",
        b"EMiL",
        b"AVML",
        b"KDUMP   ",
        b"QEVM\0\0\0\3",
        b"\x7fELF\2\1\1",
        b"\x7fELF\2\1\1" + bytes(9) + b"\4\0",
        gzip.compress(b"a small file", mtime=0),
    ],
)
def test_raw_memory_that_starts_like_a_format_hides_nothing(read, key, signature, padding):
    noise = random.Random(3).randbytes
    assert read(signature + noise(5000) + key + noise(padding)).find(key)


def test_zip_is_refused_by_name(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "a", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ram", "key")
    with pytest.raises(KeytraceError, match="Zip archive"):
        read(tmp_path / "a")


@pytest.mark.parametrize("mode", ["w", "w:gz"])
@pytest.mark.parametrize("dialect", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tar_is_refused_by_name(read, tmp_path, mode, dialect):
    with tarfile.open(tmp_path / "a", mode, format=dialect) as archive:
        archive.add(__file__)
    with pytest.raises(KeytraceError, match="tar archive"):
        read(tmp_path / "a")


def test_opening_an_image_does_not_import_numba():
    script = (
        "import sys; from keytrace.scanners.images import open_image\n"
        "with open_image(sys.executable): sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
