# SPDX-License-Identifier: MIT
"""Files that hold less than they seem to, or hold it where a scan of their bytes cannot see."""

import gzip
import lzma
import struct
import zlib
from pathlib import Path

import pytest

from keytrace import KeytraceError, Secret, recover, scan
from tests.scanners.images.test_elf import PT_LOAD, PT_NOTE, core
from tests.scanners.images.test_lime import avml, lime
from tests.scanners.planting import key_of, noise, plant, schedule

CONTAINERS = sorted((Path(__file__).parents[2] / "samples" / "containers").iterdir())
KEY = Secret("key", key_of(32))
RAM = plant(noise(64) * 128, (5000, KEY.value))

WRITERS = {
    "raw": bytes,
    "gzip": gzip.compress,
    "lime": lambda ram: lime({0x1000: ram}),
    "avml": lambda ram: avml({0x1000: ram}),
    "elf": lambda ram: core([(PT_NOTE, 0, 0, noise(99)), (PT_LOAD, 0, 0x1000, ram)]),
}


@pytest.fixture(params=["file", "bytes"])
def given(request, tmp_path):
    def given(data):
        (path := tmp_path / "image").write_bytes(data)
        return path if request.param == "file" else data

    return given


@pytest.mark.parametrize("fill", [b"\0", b"\xff"], ids=["zeros", "ones"])
@pytest.mark.parametrize("writer", WRITERS)
def test_blank_memory_is_not_clean_but_one_byte_of_data_is_enough(given, writer, fill):
    blank = fill * 100_000
    result = scan(given(WRITERS[writer](blank)), [KEY])
    assert (result.verdict, "holds nothing but" in result.reason) == ("inconclusive", True)
    assert scan(given(WRITERS[writer](blank[:-1] + b"\1")), [KEY]).verdict == "clean"


def test_data_after_many_blank_batches_counts():
    assert scan(bytes(20 << 20) + b"\1", [KEY]).verdict == "clean"


def test_core_of_nothing_but_notes_is_not_clean():
    assert "holds no memory" in scan(core([(PT_NOTE, 0, 0, noise(99))]), [KEY]).reason


def test_only_a_raw_blob_may_be_blank(tmp_path):
    (tmp_path / "zeros").write_bytes(bytes(4096))
    verdicts = [scan(each, [KEY], raw=True).verdict for each in (bytes(4096), tmp_path / "zeros")]
    assert verdicts == ["clean", "inconclusive"]


@pytest.mark.parametrize(
    "pack", [gzip.compress, zlib.compress, lzma.compress], ids=["gz", "z", "xz"]
)
def test_compressed_blob_is_unpacked(pack):
    image = pack(lime({1 << 32: plant(RAM, (7000, schedule(key_of(16))))}))
    assert [f.address for f in scan(image, [KEY]).findings if f.secret] == [(1 << 32) + 5000]
    assert [f.address for f in recover(image).findings] == [(1 << 32) + 7000]


HEADERS = {
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:%064x\nsize 9\n" % 1,
    "SESparse": struct.pack("<QQ", 0xCAFEBABE, 0x200000001) + bytes(496),
    "VMRS": struct.pack("<IIHI", 0x01282014, 0, 1, 0x400) + bytes(498),
    "VMA": struct.pack(">4sI", b"VMA", 1) + bytes(504),
    "Parallels": b"WithoutFreeSpace\2" + bytes(495),
    "VMWare3": b"COWD\1\0\0\0\3" + bytes(503),
    "LZMA": lzma.compress(RAM, lzma.FORMAT_ALONE, preset=1),
}


@pytest.mark.parametrize("name", HEADERS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["bare", "gzip"])
def test_container_is_refused_by_name(given, name, pack):
    with pytest.raises(KeytraceError, match=name):
        scan(given(pack(HEADERS[name])), [KEY])


@pytest.mark.parametrize("path", CONTAINERS, ids=lambda path: path.name)
def test_container_from_its_own_tool_is_refused_unless_raw(path):
    with pytest.raises(KeytraceError, match="cannot open"):
        scan(path, [KEY])
    assert scan(path, [KEY], raw=True).verdict == "clean"


def test_encrypted_volume_is_scanned():
    assert scan(b"LUKS\xba\xbe\0\2" + RAM, [KEY]).verdict == "leak"
