# SPDX-License-Identifier: MIT
"""Showing aeskeyfind less of an image must not change what it finds."""

import lzma
import subprocess
from pathlib import Path

import pytest

from keytrace.scanners.structures.aeskeyfind import Aeskeyfind

SAMPLES = Path(__file__).parents[1] / "samples"
KEY = bytes.fromhex((SAMPLES / "keys/plain.hex").read_text())
SCHEDULE = lzma.decompress((SAMPLES / "padded.img.xz").read_bytes())[0x101230:][:240]
SIZE = 2**20 + 5000


@pytest.mark.parametrize("offset", [0, 4096 - 239, 4096 - 1, 4096, 2**20 - 100, SIZE - 240])
def test_schedule_is_found_anywhere_and_every_time(tmp_path, offset):
    image, finder = tmp_path / "image", Aeskeyfind()
    image.write_bytes(bytes(offset) + SCHEDULE + bytes(SIZE - offset - 240))
    assert finder.keys_in(image) == finder.keys_in(image) == {KEY}


def test_page_that_gains_a_schedule_is_searched_again(tmp_path):
    image, finder = tmp_path / "image", Aeskeyfind()
    image.write_bytes(bytes(4000) + SCHEDULE[:96] + bytes(4096))
    assert finder.keys_in(image) == set()
    image.write_bytes(bytes(4000) + SCHEDULE + bytes(4096))
    assert finder.keys_in(image) == {KEY}
    assert subprocess.check_output(["aeskeyfind", "-q", image], text=True).split() == [KEY.hex()]


def test_schedule_is_found_before_and_after_many_distinct_pages(tmp_path):
    image = tmp_path / "image"
    filler = b"".join(number.to_bytes(4096) for number in range(5000))
    for contents in (SCHEDULE + filler, filler + SCHEDULE):
        image.write_bytes(contents)
        assert Aeskeyfind().keys_in(image) == {KEY}
