# SPDX-License-Identifier: MIT
import bz2
import gzip
import io
import lzma
import random
import subprocess
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest

from keytrace.scanners.signatures import HEAD_SIZE, identify_container
from tests.sweeps import sweep

SAMPLES = Path(__file__).parents[2] / "samples"


def piped(*command):
    return lambda data: subprocess.check_output(command, input=data)


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ram", data)
    return file.getvalue()


def tarred(data):
    (entry := tarfile.TarInfo("ram")).size = len(data)
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def lzma_with_size(data):
    """As the LZMA SDK writes it."""
    packed = lzma.compress(data, lzma.FORMAT_ALONE, preset=0)
    return packed[:5] + len(data).to_bytes(8, "little") + packed[13:]


ENC = ("openssl", "enc", "-aes-256-cbc", "-pbkdf2", "-k", "throwaway")
WRITERS = {
    "gzip": ("compressed", gzip.compress),
    "zlib": ("compressed", zlib.compress),
    "bzip2": ("compressed", bz2.compress),
    "xz": ("compressed", lzma.compress),
    "zstd": ("compressed", piped("zstd")),
    **{f"lzma-{n}": ("compressed", piped("xz", "-Flzma", f"-{n}")) for n in (0, 1, 3, 6, 9)},
    "lzma-tuned": ("compressed", piped("xz", "-Flzma", "--lzma1=lc=0,lp=2,pb=1,dict=3MiB")),
    "lzma-sized": ("compressed", lzma_with_size),
    "zip": ("archive", zipped),
    "tar": ("archive", tarred),
    "openssl": ("encrypted", piped(*ENC)),
    "openssl-base64": ("encrypted", piped(*ENC, "-a")),
}


@pytest.mark.parametrize("size", [32, 20_000])
@pytest.mark.parametrize("writer", WRITERS)
def test_container_is_known_whatever_its_size(memory, writer, size):
    kind, write = WRITERS[writer]
    assert identify_container(write(memory(size))).kind == kind


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("containers/*")), ids=lambda path: path.name)
def test_sample_is_known_as_the_kind_that_it_is_named_for(path):
    assert identify_container(path.read_bytes()).kind == path.name.split(".")[0].replace("-", " ")


def test_name_leaves_out_what_the_file_says_of_itself():
    assert identify_container(zipped(b"x")).name == "Zip archive data"
    age = (SAMPLES / "containers/encrypted.age").read_bytes()
    assert identify_container(age).name == "age encrypted file"


@pytest.mark.parametrize("count", sweep([2000, 1_000_000], in_ci=[2000]))
def test_random_key_is_no_container(count):
    noise = random.Random(1)
    keys = (noise.randbytes(noise.choice([16, 32, 64, 512, 4096])) for _ in range(count))
    assert not any(map(identify_container, keys))


@pytest.mark.parametrize(
    "start",
    [b"\x1f\x8b", b"\x78\x9c", b"\x5d\0\0", b"\x8c", b"\x85\x02", b"\xa3\x01", b"BZh", b"\xc7\x71"],
)
def test_key_that_starts_with_a_short_signature_is_no_container(start):
    noise = random.Random(2)
    assert not any(identify_container(start + noise.randbytes(size)) for size in (14, 30, 5000))


@pytest.mark.parametrize("text", ["LZIP me up, Scotty", "Salted__peanuts", "PACK my box\n", "hsqs"])
def test_passphrase_that_starts_like_a_signature_is_no_container(text):
    assert not identify_container(text.encode())


def test_pages_of_real_memory_are_no_containers(sample):
    ram = sample("qemu.elf") + Path("/bin/sh").read_bytes()
    pages = {ram[at : at + HEAD_SIZE] for at in range(0, len(ram), 512)}
    assert not any(map(identify_container, pages))
