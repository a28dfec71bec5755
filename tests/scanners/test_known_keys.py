# SPDX-License-Identifier: MIT
"""Keys that the scan is given: their forms, fragments, pieces and longest matches."""

import base64
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keytrace import KeytraceError, Secret, scan
from keytrace.scanners.known.decoys import decoys
from keytrace.scanners.known.forms import forms
from tests.scanners.planting import (
    amid,
    byte_orders,
    flip,
    image_of,
    in_guest,
    key_of,
    noise,
    plant,
    schedule,
    swap,
    words_of,
)

KEY = key_of(32)
SECRET = Secret("volume", KEY, "aes")
SCALAR = b"\5" + key_of(20)


def matches(image, *secrets):
    findings = scan(in_guest(image), secrets or [SECRET]).findings
    return [finding for finding in findings if finding.kind == "key-match"]


def naive_longest(data, values):
    longest = 0
    for pattern in (pattern for value in values for pattern in byte_orders(value)):
        for start in range(len(pattern)):
            while start + longest < len(pattern) and pattern[start : start + longest + 1] in data:
                longest += 1
    return longest


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    size=st.sampled_from([16, 24, 32, 64]),
    background=st.sampled_from([noise, bytes, lambda size: (b"abc" * size)[:size]]),
    length=st.sampled_from([1, 2, 3, 40, 300, 4096, 20_000, 70_000]),
    fragments=st.lists(st.integers(1, 6) | st.integers(1, 64), max_size=3),
)
def test_longest_match_equals_a_naive_search(seed, size, background, length, fragments):
    draw = random.Random(seed)
    secrets = [Secret(str(n), draw.randbytes(size), "xts" if size > 32 else "aes") for n in (0, 1)]
    data = background(length)
    for fragment in fragments:
        pattern = draw.choice(byte_orders(draw.choice(secrets).value))
        edges = [0, length - fragment, 4096 - fragment, 4096 - fragment // 2, 8192]
        offset = draw.choice([draw.randrange(length), *(at for at in edges if 0 <= at < length)])
        data = plant(data, (offset, pattern[draw.randrange(size) :][:fragment]))
    for secret, report in zip(secrets, scan(data, secrets).secrets, strict=True):
        assert report.longest_match == naive_longest(data, [secret.value])
        assert report.chance_match == naive_longest(data, decoys(secret))


@pytest.mark.parametrize("size", [16, 24, 32])
def test_whole_key_is_one_finding_in_every_byte_order(size):
    key = key_of(size)
    found = [matches(amid(order), Secret("k", key, "aes")) for order in byte_orders(key)]
    assert [[(f.address, f.length) for f in each] for each in found] == [[(1000, size)]] * 6
    assert len({each[0].form for each in found}) == 6


TEXTS = {
    "hex": KEY.hex().encode(),
    "upper-case hex": KEY.hex().upper().encode(),
    "hex with spaces": KEY.hex(" ").encode(),
    "upper-case hex with colons": KEY.hex(":").upper().encode(),
    "hex in UTF-16": KEY.hex().encode("utf-16-le"),
    "reversed, hex": KEY[::-1].hex().encode(),
    "base64": base64.b64encode(KEY),
    "base64 in UTF-16": base64.b64encode(KEY).decode().encode("utf-16-le"),
}


@pytest.mark.parametrize("form", TEXTS)
def test_key_as_text_is_found_at_every_alignment(form):
    for offset in range(1000, 1008):
        result = scan(in_guest(amid(TEXTS[form], offset)), [SECRET])
        assert [(f.address, f.form) for f in result.findings] == [(offset, form)]
        assert result.secrets[0].longest_match == 32


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("before", [3, 4, 5])
def test_key_inside_longer_base64_is_found(encode, before):
    (finding,) = matches(amid(encode(noise(before) + KEY + noise(9))))
    assert finding.form.startswith("base64")
    assert finding.length >= 42


@pytest.mark.parametrize("size", [4, 8])
def test_registers_in_a_kernel_log_are_found(size):
    registers = [int.from_bytes(word, "little") for word in words_of(KEY, size)]
    log = "".join(f"DR{n}: {value:0{2 * size}x} " for n, value in enumerate(registers))
    assert scan(in_guest(amid(log.encode())), [SECRET]).verdict == "leak"


def crowd():
    """As many patterns as a cell of the matrix has, at most."""
    derived = {f"step {n}": bytes([4 + n % 4]) + key_of(20, n + 1) for n in range(500)}
    others = [Secret(f"other {n}", key_of(32, n + 1), "aes") for n in range(3)]
    return [SECRET, Secret("scalar", SCALAR, "ec-scalar", derived), *others]


def test_every_lone_64_bit_word_is_caught_among_many_secrets():
    secrets = crowd()
    numbers = [SCALAR, *secrets[1].derived.values()][:100]
    round_keys = words_of(schedule(KEY) + schedule(KEY, "decrypt"), 8)
    words = round_keys + [word for number in numbers for word in words_of(number[-16:], 8)]
    words += [word[::-1] for word in words] + [word.hex().encode() for word in round_keys]
    placements = [(701 * number + 1, word) for number, word in enumerate(words)]
    image = plant(b"\0" * 701 * len(words), *placements)
    covered = [range(f.address, f.address + f.length) for f in matches(image, *secrets)]
    assert len(covered) == len(words)
    assert all(at + 4 in span for (at, _), span in zip(placements, covered, strict=True))


def test_round_key_is_named():
    image = amid(schedule(KEY)[80:96] + bytes(64) + schedule(KEY, "decrypt")[16:32])
    assert [f.form for f in matches(image)] == ["round key 5", "decryption round key 13"]


def test_each_half_of_an_xts_key_has_round_keys():
    pair = key_of(64)
    (finding,) = matches(amid(schedule(pair[32:])[-16:]), Secret("pair", pair, "xts"))
    assert finding.form == "round key 14 of the second half"


@pytest.mark.parametrize("size", [1 << 16, 128 << 20, 64 << 30])
def test_stated_shortest_fragment_is_the_one_that_is_caught(size):
    def verdicts(length):
        fragments = [KEY[at : at + length] for at in range(33 - length)]
        return {scan(image_of((0, amid(each)), size=size), [SECRET]).verdict for each in fragments}

    shortest = scan(image_of((0, noise(99)), size=size), [SECRET]).secrets[0].shortest_detectable
    assert shortest == {1 << 16: 6, 128 << 20: 8, 64 << 30: 9}[size]
    assert verdicts(shortest) == {"leak"}
    assert "clean" in verdicts(shortest - 1)


def frame(words, slot=8):
    return amid(b"".join(word.ljust(slot, b"\0") for word in words))


@pytest.mark.parametrize("value", [KEY[8:16], schedule(KEY)[64:72]], ids=["key", "round key"])
def test_two_halves_of_a_word_in_neighbouring_registers_are_a_leak(value):
    (finding,) = matches(frame(words_of(value, 4)))
    assert (finding.form, finding.address, finding.pieces) == ("scattered words", 1000, 2)


@pytest.mark.parametrize("swapped", [False, True])
def test_words_scattered_through_a_frame_are_one_finding(swapped):
    words = random.Random(0).sample(words_of(swap(KEY, 4) if swapped else KEY, 4), 8)
    (finding,) = matches(frame(words, slot=21))
    assert (finding.address, finding.length, finding.pieces) == (1000, 7 * 21 + 4, 8)


def test_words_that_chance_explains_are_no_leak():
    words = words_of(KEY, 4)
    other = Secret("other", key_of(32, 1), "aes")
    assert not matches(frame([words[0]] * 40 + [words[0][::-1]] * 40))
    assert not matches(frame(words, slot=4096))
    assert not matches(frame([words[0], other.value[:4]]), SECRET, other)


@pytest.mark.parametrize(("size", "flips"), [(16, 3), (32, 7)])
def test_key_with_flipped_bits_is_found_whole(size, flips):
    for seed in range(30):
        key = key_of(size, seed)
        # Flips in the outermost bytes leave a fragment that says as much.
        damaged = flip(key, random.Random(seed).sample(range(32, 8 * size - 32), flips))
        found = matches(amid(damaged), Secret("k", key, "aes"))
        assert [(f.address, f.length, f.bit_errors) for f in found] == [(1000, size, flips)]


def test_scalar_is_found_as_limbs_but_its_padding_is_no_match():
    secret = Secret("scalar", bytes(11) + SCALAR, "ec-scalar")
    limbs = int.from_bytes(SCALAR).to_bytes(24, "little")
    assert [(f.address, f.length) for f in matches(amid(limbs), secret)] == [(1000, 21)]
    result = scan(bytes(5000) + SCALAR[:2] + bytes(5000), [secret])
    assert (result.verdict, result.secrets[0].longest_match) == ("clean", 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text", ["seven purple walruses juggle", "Tr0ub4dor&3", "größere Straßenbahn"]
)
def test_passphrase_is_found(text, encoding):
    secret = Secret("phrase", text.encode(), "passphrase")
    assert len(matches(amid(text.encode(encoding)), secret)) == 1


def test_common_words_of_a_passphrase_are_no_leak():
    secret = Secret("phrase", b"the configuration directory smells of fish", "passphrase")
    result = scan(b"cannot open the configuration directory\n" * 50, [secret])
    assert (result.verdict, result.secrets[0].longest_match) == ("inconclusive", 27)


def test_secrets_that_share_bytes_are_each_found():
    pair = key_of(64)
    secrets = [Secret("pair", pair, "xts"), Secret("tweak", pair[32:], "aes")]
    found = matches(amid(pair), *secrets)
    assert {(f.secret, f.address) for f in found} == {("pair", 1000), ("tweak", 1032)}


def test_forms_hold_every_byte_order_and_derived_value():
    listed = forms(Secret("k", KEY, "aes", {"tweak": key_of(16)}))
    assert set(byte_orders(KEY)) <= {form.pattern for form in listed if not form.derived}
    assert set(byte_orders(key_of(16))) <= {form.pattern for form in listed if form.derived}


ODD_VALUES = st.lists(
    st.integers(0, 99).map(lambda seed: key_of(1 + seed % 23, seed))
    | st.integers(1, 12).map(bytes)
    | st.text(min_size=1).map(str.encode),
    min_size=1,
    max_size=5,
).map(b"".join)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(ODD_VALUES, st.sampled_from(["bytes", "ec-scalar", "passphrase"]), st.binary(min_size=1))
def test_every_form_of_any_distinctive_secret_is_found(value, kind, derived):
    secret = Secret("k", value, kind, {"derived": derived})
    own = [form for form in forms(secret) if not form.derived]
    image = b"".join(form.pattern.ljust(2049, b"~") for form in own)
    result = scan(in_guest(image), [secret])
    if result.secrets[0].distinctive:
        missed = set(range(len(own))) - {finding.address // 2049 for finding in result.findings}
        assert not [own[number].name for number in missed]
    else:
        assert result.verdict == "inconclusive"


def test_declared_spelling_of_a_passphrase_is_found():
    secret = Secret("k", "ﬁve ﬂat herons".encode(), "passphrase", {"NFKC": b"five flat herons"})
    assert [finding.form for finding in matches(amid(b"five flat herons"), secret)] == ["NFKC"]


@pytest.mark.parametrize(
    ("secrets", "complaint"),
    [
        ([Secret("k", key_of(20), "aes")], "20 bytes, which is no aes key"),
        ([Secret("k", b"")], "0 bytes"),
        ([Secret("k", key_of(9000))], "9,000 bytes"),
        ([SECRET, SECRET], "2 secrets are named 'volume'"),
    ],
)
def test_unusable_secret_is_refused(secrets, complaint):
    with pytest.raises(KeytraceError, match=complaint):
        scan(noise(100), secrets)
