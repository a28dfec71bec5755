# SPDX-License-Identifier: MIT
"""Schedules come from OpenSSL, and are decayed here by code of the tests' own."""

import gzip
import json
import random
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from keytrace import KeytraceError, recover
from keytrace.cli import app
from keytrace.scanners.engine.buffer import CAPACITY
from keytrace.scanners.structures.aes.schedule import expand, schedule_of, to_bytes
from tests.scanners.planting import LAYOUTS, key_of, noise, plant, schedule

AMPLE = 3600


def decayed(data, rate, seed=0, *, ground=0, reverse=0.001):
    bits = np.unpackbits(np.frombuffer(data, np.uint8))
    draws = np.random.default_rng(seed).random(len(bits), np.float32)
    return np.packbits(bits ^ (draws < np.where(bits == ground, reverse, rate))).tobytes()


def keys_in(result):
    return [bytes.fromhex(finding.key) for finding in result.findings]


@pytest.fixture(scope="module")
def memory():
    """A real program, noise and zeros."""
    return Path("/bin/sh").read_bytes()[:100_000].ljust(120_000, b"\0") + noise(80_000)


@pytest.mark.parametrize("ground", [0, 1])
@pytest.mark.parametrize("rate", [0, 0.05, 0.3])
def test_every_size_and_layout_is_found_at_any_offset(memory, rate, ground):
    planted = [
        (1001 + 8001 * index, key_of(size, index), layout)
        for index, (size, layout) in enumerate((s, la) for s in (16, 24, 32) for la in LAYOUTS)
    ]
    image = plant(memory, *((at, schedule(key, layout)) for at, key, layout in planted))
    result = recover(decayed(image, rate, ground=ground), budget=AMPLE)
    assert [(f.address, bytes.fromhex(f.key), f.layout) for f in result.findings] == planted
    assert (result.verdict, result.gave_up) == ("leak", False)


@pytest.mark.parametrize("ground", [0, 1])
@pytest.mark.parametrize(("size", "rate"), [(16, 0.6), (16, 0.66), (24, 0.55), (32, 0.5)])
def test_located_schedule_is_repaired_and_its_damage_counted(size, rate, ground):
    key = key_of(size)
    stored = decayed(schedule(key), rate, ground=ground)
    (found,) = recover(stored, budget=AMPLE).findings
    flipped = (int.from_bytes(stored) ^ int.from_bytes(schedule(key))).bit_count()
    assert (found.key, found.ground_state, found.bit_errors) == (key.hex(), ground, flipped)
    assert found.decay == pytest.approx(rate, abs=0.06)


def test_no_wrong_key_where_similar_keys_fit():
    """At this decay the first AES-256 key that fits is often a close relative of the right one."""
    causes = set()
    for seed in range(40):
        key = key_of(32, seed)
        result = recover(decayed(schedule(key), 0.6, seed), budget=AMPLE)
        assert keys_in(result) in ([key], [])
        causes |= {place.cause for place in result.unresolved}
    assert causes == {"ambiguous"}


def relatives(key):
    """The keys whose schedules differ from this key's in one bit of the last 32 bytes."""
    for bit in range(256):
        words = schedule_of(key)
        words[52 + bit // 32] ^= 1 << bit % 32
        expand(words, 8, 52)
        yield to_bytes(words[:8])


def test_key_is_withheld_if_a_relative_fits_exactly_as_well():
    own = int.from_bytes(schedule(key_of(32)))
    others = (int.from_bytes(schedule(other)) for other in relatives(key_of(32)))
    twins = [other for other in others if other.bit_count() == own.bit_count()]
    assert twins
    for twin in twins:
        result = recover(decayed((own & twin).to_bytes(240), 0.3, reverse=0), budget=AMPLE)
        assert (result.findings, [place.cause for place in result.unresolved]) == (
            [],
            ["ambiguous"],
        )


@pytest.mark.parametrize("key", [bytes(range(16)), bytes(range(32)), b"YELLOW SUBMARINE"])
def test_key_need_not_be_random(memory, key):
    assert keys_in(recover(decayed(plant(memory, (150_001, schedule(key))), 0.2))) == [key]


def test_schedules_at_the_ends_side_by_side_and_across_buffers_are_found_once():
    keys = [key_of(size, seed) for seed, size in enumerate((16, 32, 32, 16))]
    size = CAPACITY + 50_000
    places = (0, 176, CAPACITY - 100, size - 176)
    stored = (decayed(schedule(key), 0.3) for key in keys)
    result = recover(plant(bytes(size), *zip(places, stored, strict=True)), budget=AMPLE)
    assert (tuple(f.address for f in result.findings), keys_in(result)) == (places, keys)


def test_address_is_physical_in_a_compressed_capture(memory, tmp_path):
    ram = decayed(plant(memory, (5003, schedule(key_of(16)))), 0.3)
    header = struct.pack("<IIQQ8x", 0x4C694D45, 1, 1 << 32, (1 << 32) + len(ram) - 1)
    (path := tmp_path / "ram.lime.gz").write_bytes(gzip.compress(header + ram))
    assert [finding.address for finding in recover(path).findings] == [(1 << 32) + 5003]


def test_intact_memory_without_a_schedule_is_clean(memory):
    assert recover(memory, budget=AMPLE).verdict == "clean"


@pytest.mark.parametrize("ground", [0, 1])
@pytest.mark.parametrize("rate", [0.34, 0.4, 0.45, 0.5, 0.9])
def test_lone_decayed_schedule_in_intact_memory_is_not_clean(memory, rate, ground):
    for seed, layout in enumerate(LAYOUTS):
        stored = decayed(schedule(key_of(16), layout), rate, seed, ground=ground)
        image = plant(memory, (150_001 + seed, stored))
        assert recover(image, budget=AMPLE if rate < 0.9 else 0.2).verdict != "clean"


@pytest.mark.parametrize(("rate", "ground"), [(0.3, 0), (0.3, 1), (0.1, 1)])
def test_decayed_memory_without_a_schedule_is_clean_once_its_rate_is_known(memory, rate, ground):
    image = decayed(memory, rate, ground=ground)
    verdicts = [recover(image, budget=AMPLE, decay=told).verdict for told in (None, rate, 0.4)]
    assert verdicts == ["inconclusive", "clean", "inconclusive"]


def test_noise_of_a_schedule_s_size_is_clean():
    assert recover(decayed(noise(176), 0.3), budget=AMPLE).verdict == "clean"


def test_cut_capture_is_never_clean(tmp_path):
    (path := tmp_path / "cut.lime").write_bytes(
        struct.pack("<IIQQ8x", 0x4C694D45, 1, 0, 99_999) + noise(5000)
    )
    result = recover(path)
    assert (result.verdict, "cut short" in result.reason) == ("inconclusive", True)


@pytest.mark.parametrize("ground", [0, 1])
@pytest.mark.parametrize("rate", [0.6, 0.7, 0.8, 0.95, 1])
def test_image_that_decayed_too_far_is_not_clean(memory, rate, ground):
    """Zeros and ones are the worst background: one of them decays into what looks like noise."""
    image = plant(memory + bytes(50_000) + b"\xff" * 50_000, (5003, schedule(key_of(16))))
    result = recover(decayed(image, rate, ground=ground), budget=0.2)
    assert (result.verdict, result.gave_up) == ("inconclusive", True)


@pytest.mark.parametrize("ground", [0, 1])
def test_memory_that_the_capturing_system_wrote_does_not_vouch_for_the_rest(memory, ground):
    stale = decayed(bytes(2000) + schedule(key_of(16)) + bytes(2000), 0.7, ground=ground)
    assert recover(memory + stale, budget=0.2).verdict == "inconclusive"


def test_stripes_that_decayed_wholly_are_not_taken_for_intact_memory():
    assert recover(bytes(100) + (b"\xff" * 8192 + bytes(8192)) * 8).verdict == "inconclusive"


@pytest.mark.parametrize("decay", [-0.1, 30, float("nan")])
def test_decay_must_be_a_share(decay):
    with pytest.raises(KeytraceError, match="from 0 to 1"):
        recover(noise(176), decay=decay)


def test_partly_overwritten_schedule_gives_no_key_and_is_not_clean(memory):
    stored = schedule(key_of(32))[:176] + random.Random(1).randbytes(64)
    result = recover(decayed(plant(memory, (150_000, stored)), 0.1), budget=AMPLE)
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert [place.cause for place in result.unresolved] == ["unexplained"]


@pytest.mark.parametrize(("rate", "verdict"), [(0.01, "leak"), (0.1, "inconclusive")])
def test_schedule_with_flips_in_both_directions_is_not_clean(memory, rate, verdict):
    image = plant(memory, (150_000, decayed(schedule(key_of(16)), rate, reverse=rate)))
    assert recover(image, budget=AMPLE).verdict == verdict


@pytest.mark.parametrize(("rate", "cause"), [(0.72, "budget"), (0.95, "too-decayed")])
def test_it_says_why_it_gave_up(rate, cause):
    result = recover(decayed(schedule(key_of(16)), rate), budget=1e-9)
    assert (result.verdict, result.gave_up) == ("inconclusive", True)
    assert [place.cause for place in result.unresolved] == [cause]


@pytest.mark.parametrize("budget", [0, -1, float("nan")])
def test_budget_must_be_positive(budget):
    with pytest.raises(KeytraceError, match="budget"):
        recover(noise(176), budget=budget)


def test_command_prints_the_key_and_exits_by_verdict(tmp_path):
    def run(data, *options):
        (tmp_path / "image").write_bytes(data)
        return CliRunner().invoke(app, ["recover", str(tmp_path / "image"), *options])

    key = key_of(16)
    stored = decayed(schedule(key), 0.5)
    assert f"key: {key.hex()}" in run(stored).stdout
    found = run(stored, "--json")
    (finding,) = json.loads(found.stdout)["findings"]
    wanted = {"kind": "aes-schedule", "address": 0, "bits": 128, "key": key.hex()}
    assert wanted.items() <= finding.items()
    others = [run(data).exit_code for data in (noise(9000), decayed(stored, 0.9))]
    assert (found.exit_code, others) == (1, [0, 3])


def test_help_loads_neither_numba_nor_matplotlib():
    script = "import sys, keytrace.cli; print({'numba', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
