# SPDX-License-Identifier: MIT
"""Parts and spellings of a passphrase, against what ordinary text holds."""

import random
import re
import sysconfig
import unicodedata
from pathlib import Path

import pytest

from keytrace import Secret, scan
from tests.scanners.planting import amid, in_guest, noise

HORSE = "correct horse battery staple"
ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


def verdict(passphrase, image):
    return scan(in_guest(image), [Secret("phrase", passphrase.encode(), "passphrase")]).verdict


def freed(content, seed=0):
    """glibc's free() writes a mangled pointer and a random key over the first 16 bytes."""
    return amid(noise(5, seed) + bytes(3) + noise(8, seed + 1) + content[16:] + bytes(40))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("given", ["NFC", "NFD"])
@pytest.mark.parametrize("text", ["Müller-Löwe7", "мой ёжик поёт", "비밀 번호 열쇠"])
def test_passphrase_is_found_in_either_normal_form(text, given, form, encoding):
    in_memory = unicodedata.normalize(form, text).encode(encoding)
    assert verdict(unicodedata.normalize(given, text), amid(in_memory)) == "leak"


def test_passphrase_is_found_as_python_holds_it():
    assert verdict("Müller-Löwe7", amid("Müller-Löwe7".encode("latin-1"))) == "leak"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-32-le"])
@pytest.mark.parametrize("text", [HORSE, "bluewhalesunrise", "Tr0ub4dor&3"])
def test_all_but_any_one_letter_is_a_leak(text, encoding):
    for at in range(len(text)):
        damaged = f"{text[:at]}\0{text[at + 1 :]}".encode(encoding)
        assert verdict(text, amid(damaged)) == "leak", at


@pytest.mark.parametrize(
    "text",
    [
        HORSE,
        HORSE.replace(" ", "-"),
        "q7Rk2Lm9XbT4vW8zHc3NpY6d",
        "правильная лошадь батарея скрепка",
    ],
)
def test_what_free_leaves_is_a_leak(text):
    assert {verdict(text, freed(text.encode(), seed)) for seed in range(20)} == {"leak"}


@pytest.mark.parametrize(
    "text",
    ["purple walruses like jam", "my purple walrus somersaults", "purplewalrusesjugglebadlyx"],
)
def test_short_remnant_is_inconclusive(text):
    assert verdict(text, freed(text.encode())) == "inconclusive"


@pytest.mark.parametrize("part", [HORSE[:21], HORSE[8:], HORSE[3:-4], HORSE[:15]])
def test_long_part_outside_any_text_is_a_leak(part):
    assert verdict(HORSE, amid(part.encode())) == "leak"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"cannot open the configuration directory\n" * 50, "inconclusive"),
        (b"\0usage\0the configuration directory\0not found\0", "inconclusive"),
        (b"see the configuration file", "clean"),
        (b"\x0dconfiguration\xda\x04", "clean"),
        (b"typed: the configuration directory smells of fi...", "leak"),
    ],
    ids=range(5),
)
def test_words_that_ordinary_text_explains_are_no_leak(text, expected):
    assert verdict("the configuration directory smells of fish", amid(text)) == expected


def test_word_too_long_for_a_dictionary_is_not_clean():
    assert verdict("wifi password bluewhalesunrise", amid(b"bluewhalesunrise")) == "inconclusive"


def test_flood_of_ordinary_words_hides_no_leak():
    phrase = b"the configuration directory smells of fish"
    image = b"cannot open the configuration directory\n" * 500 + freed(phrase)
    result = scan(image, [Secret("phrase", phrase, "passphrase")], max_findings=3)
    assert result.verdict == "leak"
    assert [finding.ordinary for finding in result.findings] == [True, True, True, None]


def test_no_fragment_of_the_stated_length_is_clean():
    secret = Secret("phrase", HORSE.encode(), "passphrase")
    length = scan(in_guest(noise(99)), [secret]).secrets[0].shortest_detectable
    assert length == 17
    for at in range(len(HORSE) - length + 1):
        assert verdict(HORSE, f"some words_{HORSE[at : at + length]}_and more".encode()) != "clean"


def test_passphrases_of_an_images_own_words_are_no_leak():
    library = Path(sysconfig.get_path("stdlib"))
    text = b"".join(path.read_bytes() for path in sorted(library.glob("*.py")))
    words = sorted(set(re.findall(rb"(?<= )[a-z]{3,12}(?= )", text)))
    draw = random.Random(0)
    secrets = [Secret(str(n), b" ".join(draw.sample(words, 5)), "passphrase") for n in range(20)]
    result = scan(in_guest(text), secrets)
    assert result.verdict != "leak"
    assert len({finding.secret for finding in result.findings}) <= 1
    assert scan(in_guest(text + freed(secrets[0].value)), secrets).verdict == "leak"
