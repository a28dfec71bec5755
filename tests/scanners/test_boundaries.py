# SPDX-License-Identifier: MIT
"""How an image is cut into buffers and extents changes nothing that is found."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from keytrace import KeytraceError, Secret, scan
from keytrace.scanners.engine import buffer, spans
from tests.scanners.planting import image_of, key_of, noise, plant, schedule, words_of

KEY = key_of(32)
SECRET = Secret("volume", KEY, "aes")
CANARY = key_of(16, "canary")
BUFFER = 32 << 10
MARGIN = 4096
CONTENTS = [
    KEY,
    KEY.hex().encode(),
    CANARY,
    schedule(KEY),
    schedule(key_of(16), "decrypt"),
    b"".join(word + bytes(12) for word in words_of(KEY, 4)),
    ec.derive_private_key(int.from_bytes(key_of(31)), ec.SECP256R1()).private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ),
]


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(buffer, "CAPACITY", BUFFER)


def summary(image, shift=0):
    result = scan(image, [SECRET], markers={"canary": CANARY})
    findings = [(f.address - shift, f.kind, f.length, f.form, f.layout) for f in result.findings]
    return sorted(findings), result.markers


@pytest.mark.parametrize("content", CONTENTS, ids=range(len(CONTENTS)))
@pytest.mark.parametrize("boundary", [BUFFER - MARGIN, BUFFER, BUFFER + MARGIN])
def test_content_across_a_buffer_boundary_is_found_once(content, boundary):
    expected = summary(plant(bytes(2 * BUFFER), (8000, content)), 8000)
    assert expected != summary(bytes(2 * BUFFER))
    for inside in {
        *range(9),
        *range(0, len(content), 13),
        *range(len(content) - 3, len(content) + 1),
    }:
        offset = boundary - inside
        assert summary(plant(bytes(2 * BUFFER), (offset, content)), offset) == expected, inside


@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(seed=st.integers(0, 2**32), cuts=st.integers(1, 300), shuffled=st.booleans())
def test_extents_in_any_order_give_the_findings_of_the_whole(seed, cuts, shuffled):
    draw = random.Random(seed)
    placements = [(1500 * n + draw.randrange(300), draw.choice(CONTENTS)) for n in range(70)]
    data = plant(noise(105_000, seed), *placements)
    bounds = {0, len(data), *(offset + 5 for offset, _ in draw.choices(placements, k=cuts))}
    bounds |= {draw.randrange(len(data)) for _ in range(cuts)}
    ranges = [(start, data[start:end]) for start, end in pairwise(sorted(bounds))]
    if shuffled:
        draw.shuffle(ranges)
    findings, markers = summary(image_of(*ranges))
    assert (findings, markers) == summary(data)
    assert markers["canary"][""] == data.count(CANARY)


@pytest.mark.parametrize("second", [(9000 + 1, ""), (9000, "hibernation")], ids=["gap", "layer"])
def test_ranges_that_are_not_neighbours_are_not_joined(second):
    address, layer = second
    ranges = (0, noise(9000 - 16) + KEY[:16]), (address, KEY[16:] + noise(9000), layer)
    result = scan(image_of(*ranges), [SECRET])
    assert result.secrets[0].longest_match == 16
    assert [(f.layer, f.address) for f in result.findings] == [("", 8984), (layer, address)]


def test_address_that_is_stored_twice_is_scanned_twice():
    result = scan(image_of((0, KEY + noise(100)), (0, noise(100) + KEY)), [SECRET])
    assert [f.address for f in result.findings] == [0, 100]


def test_neighbours_too_far_apart_to_join_are_never_clean(monkeypatch):
    monkeypatch.setattr(spans, "MAX_WAITING_BYTES", 100_000)
    pages = [(4096 * n, noise(4096, n)) for n in range(100)]
    assert scan(image_of(*pages[::2]), [SECRET]).verdict == "clean"
    result = scan(image_of(*pages[::2], *pages[1::2]), [SECRET])
    assert result.verdict == "inconclusive"
    assert "too far apart" in result.reason


def test_markers_are_counted_by_layer_and_decide_nothing():
    ranges = (0, CANARY * 3 + CANARY[:15]), (0, noise(77) + CANARY, "swap"), (0, b"x", "file")
    result = scan(image_of(*ranges), [SECRET], markers={"canary": CANARY, "absent": key_of(40)})
    assert result.markers == {
        "canary": {"": 3, "swap": 1, "file": 0},
        "absent": {"": 0, "swap": 0, "file": 0},
    }
    assert result.verdict == "clean"


@pytest.mark.parametrize("marker", [CANARY[:15], bytes(32)])
def test_marker_that_cannot_be_counted_is_refused(marker):
    with pytest.raises(KeytraceError, match="too short or mostly zeros"):
        scan(noise(100), markers={"canary": marker})


def test_scans_in_several_threads_keep_to_their_own_secrets():
    keys = [key_of(32, seed) for seed in range(12)]
    data = plant(noise(20 * BUFFER), *((50_001 * n, schedule(key)) for n, key in enumerate(keys)))

    def first_address(key):
        result = scan(data, [Secret("k", key, "aes")], threads=3)
        return min(finding.address for finding in result.findings if finding.secret)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(first_address, keys)) == [50_001 * n for n in range(12)]


def test_progress_rises_to_the_whole_image():
    calls = []
    scan(noise(3 * BUFFER + 5), progress=lambda *call: calls.append(call))
    assert calls == [(min(n * BUFFER, 3 * BUFFER + 5), 3 * BUFFER + 5) for n in (1, 2, 3, 4)]


@pytest.mark.parametrize("layout", ["encrypt", "decrypt-swapped"])
def test_every_copy_is_found_where_keys_fill_the_image(layout):
    """Dense blocks skip the sieve, and a repeated schedule is recognised by its bytes."""
    draw, other = random.Random(layout), key_of(32, "other")
    pieces = [schedule(KEY, layout)] * 8 + [schedule(other, layout), KEY[3:19]]
    fence = bytes([min(set(range(256)) - set(KEY))])
    data, planted = b"", {piece: [] for piece in pieces}
    for piece in draw.choices(pieces, k=400):
        data += fence + draw.randbytes(draw.randrange(14)) + fence
        planted[piece].append(len(data))
        data += piece
    cuts = sorted({0, len(data), *draw.sample(range(len(data)), 5)})
    ranges = [(start, data[start:end]) for start, end in pairwise(cuts)]
    found = scan(image_of(*ranges), [SECRET], show_keys=True, max_findings=9999).findings

    for key in (KEY, other):
        assert [f.address for f in found if f.key == key.hex()] == planted[schedule(key, layout)]
    matched = [range(f.address, f.address + f.length) for f in found if f.kind == "key-match"]
    expected = [range(at, at + len(piece)) for piece in pieces[::9] for at in planted[piece]]
    assert {at for span in matched for at in span} == {at for span in expected for at in span}
