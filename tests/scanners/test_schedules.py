# SPDX-License-Identifier: MIT
"""AES schedules whose keys the scan is not given."""

import sysconfig
import zlib
from pathlib import Path

import pytest

from keytrace import Secret, scan
from keytrace.scanners.structures.aes.schedule import round_keys
from tests.scanners.planting import (
    LAYOUTS,
    amid,
    decay,
    flip,
    image_of,
    key_of,
    noise,
    of_kind,
    plant,
    schedule,
    words_of,
)

every_size = pytest.mark.parametrize("size", [16, 24, 32])
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def found(image):
    return scan(image, show_keys=True).findings


def spaced(contents, background):
    """Each content in a KiB of its own, at a different byte offset."""
    placements = [(1025 * number + 100, content) for number, content in enumerate(contents)]
    size = 1025 * len(placements) + 1024
    return plant(background(size), *placements), [offset for offset, _ in placements]


def test_round_keys_are_those_of_fips_197():
    named = round_keys(bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c"))
    assert named["round key 1"].hex() == "a0fafe1788542cb123a339392a6c7605"
    assert named["round key 10"].hex() == "d014f9a8c9ee2589e13f0cc8b6630ca6"


@every_size
def test_round_keys_are_those_of_openssl(size):
    key = key_of(size)
    expected = words_of(schedule(key) + schedule(key, "decrypt"), 16)
    assert set(round_keys(key).values()) == set(expected)


@every_size
@every_layout
@pytest.mark.parametrize("background", [noise, bytes])
def test_schedule_is_found_once_at_every_offset(size, layout, background):
    keys = [key_of(size, seed) for seed in range(256)]
    image, offsets = spaced([schedule(key, layout) for key in keys], background)
    assert [
        (f.address, f.key, f.bits, f.layout, f.bit_errors, f.uncertain) for f in found(image)
    ] == [
        (offset, key.hex(), 8 * size, layout, 0, False)
        for offset, key in zip(offsets, keys, strict=True)
    ]


@every_size
@every_layout
@pytest.mark.parametrize("zero_key", [False, True])
def test_schedule_is_found_at_the_very_start_and_end(size, layout, zero_key):
    key = bytes(size) if zero_key else key_of(size)
    stored = schedule(key, layout)
    assert [(f.address, f.key) for f in found(stored)] == [(0, key.hex())]
    image = stored + bytes(9001) + stored
    assert [f.address for f in found(image)] == [0, len(stored) + 9001]


@every_size
def test_linux_context_gives_one_finding_for_each_direction(size):
    key = key_of(size)
    context = schedule(key).ljust(240, b"\0") + schedule(key, "decrypt")
    assert [(f.address, f.layout, f.key) for f in found(amid(context))] == [
        (1000, "encrypt", key.hex()),
        (1240, "decrypt", key.hex()),
    ]


@every_size
@every_layout
@pytest.mark.parametrize("background", [noise, bytes])
@pytest.mark.parametrize("part", [slice(64), slice(48, 112), slice(-64, None)])
def test_four_round_keys_give_the_key(size, layout, background, part):
    keys = [key_of(size, seed) for seed in range(16)]
    image, offsets = spaced([schedule(key, layout)[part] for key in keys], background)
    assert [(f.address, f.key, f.length, f.partial, f.uncertain) for f in found(image)] == [
        (offset, key.hex(), 64, True, False) for offset, key in zip(offsets, keys, strict=True)
    ]


@every_size
@pytest.mark.parametrize("layout", ["encrypt", "decrypt", "decrypt-forward"])
def test_schedule_split_between_distant_pages_gives_the_key(size, layout):
    key = key_of(size)
    stored = schedule(key, layout)
    for cut in range(4, len(stored), 4):
        pages = plant(noise(5 * 4096, cut), (4096 - cut, stored[:cut]), (3 * 4096, stored[cut:]))
        assert {f.key for f in found(pages) if not f.uncertain} == {key.hex()}, cut


@every_size
@every_layout
def test_schedule_that_lost_a_twentieth_of_its_ones_is_corrected(size, layout):
    keys = [key_of(size, seed) for seed in range(20)]
    whole = [schedule(key, layout) for key in keys]
    image, offsets = spaced([decay(each, 0.05, each) for each in whole], noise)
    assert [(f.address, f.key, f.bit_errors, f.uncertain) for f in found(image)] == [
        (offset, key.hex(), int(0.05 * int.from_bytes(stored).bit_count()), False)
        for offset, key, stored in zip(offsets, keys, whole, strict=True)
    ]


@every_size
def test_bits_flipped_either_way_are_corrected(size):
    key = key_of(size)
    (finding,) = found(amid(flip(schedule(key), range(5, 1400, 97))))
    assert (finding.key, finding.bit_errors) == (key.hex(), 15)


@every_size
def test_damaged_partial_schedule_is_uncertain_unless_its_key_is_known(size):
    key = key_of(size)
    image = amid(flip(schedule(key)[:64], [70, 300]))
    (finding,) = found(image)
    assert (finding.address, finding.partial, finding.uncertain) == (1000, True, True)
    (tied,) = of_kind(scan(image, [Secret("volume", key, "aes")]), "aes-schedule")
    assert (tied.secret, tied.uncertain, tied.bit_errors) == ("volume", False, 2)


def test_address_beyond_4_gib_is_kept():
    (finding,) = found(image_of((5 << 40, amid(schedule(key_of(32))))))
    assert finding.address == (5 << 40) + 1000


def test_tables_and_real_programs_hold_no_schedule():
    crc_table = b"".join(zlib.crc32(bytes([n]), 2**32 - 1).to_bytes(4) for n in range(256))
    counters = b"".join((n * 0x9E3779B9 % 2**32).to_bytes(4) for n in range(4096))
    xor_triples = key_of(8) + bytes(a ^ b for a, b in zip(*words_of(key_of(8), 4), strict=True))
    assert not found(crc_table + counters + xor_triples * 50 + b"cccc\0\0\0\0bccc" * 50)
    packages = Path(sysconfig.get_path("platlib"))
    programs = [*packages.glob("numpy/**/*.so"), *packages.glob("cryptography/**/*.so")]
    assert programs
    assert not [path for path in programs if of_kind(scan(path, raw=True), "aes-schedule")]
