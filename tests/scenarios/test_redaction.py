# SPDX-License-Identifier: MIT
"""A secret is removed however it was printed, and the words around it stay."""

import base64
import html
import json
import quopri
import random
import shlex
import subprocess
import textwrap
import unicodedata
import urllib.parse

import pytest

from keytrace import Secret
from keytrace.errors import KeytraceError
from keytrace.scenarios import redaction
from keytrace.scenarios.redaction import KEPT_CHARACTERS, redact, redact_command, redact_console
from keytrace.scenarios.run.check import program_cell

HORSE = "correct horse battery stäple"
PHRASES = [
    HORSE,
    "Tr0ub4dor&3 it's 12345678 q\\xz",
    "hunter2",
    "zq7",
    "pä55",
    "съешь булок",
    "k🔑y w😀rd",
]
KEY = random.Random(2).randbytes(32)


def known(text):
    return [Secret("phrase", text.encode(), "passphrase")]


def through(*command):
    def show(text):
        data = text.encode() if isinstance(text, str) else text
        done = subprocess.run(command, input=data, capture_output=True, env={"LC_ALL": "C"})
        return done.stdout.decode().strip()

    return show


SHOWN = {
    "plain": str,
    "upper": str.upper,
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "json": json.dumps,
    "json-twice": lambda text: json.dumps(json.dumps(text)),
    "ascii": ascii,
    "bytes": lambda text: repr(text.encode())[1:],
    "url": urllib.parse.quote_plus,
    "html": lambda text: html.escape(text).encode("ascii", "xmlcharrefreplace").decode(),
    "quoted-printable": lambda text: quopri.encodestring(text.encode()).decode(),
    "shell": shlex.quote,
    "printf-q": through("/bin/bash", "-c", 'read -r line; printf %q "$line"'),
    "cat-v": through("/bin/cat", "-v"),
    "mojibake": lambda text: text.encode().decode("latin-1"),
    "wrapped": lambda text: "\r\n".join(textwrap.wrap(text, 2)),
    "logged": lambda text: f"{text[:-2]}\n[    1.234567] {text[-2:]}",
    "coloured": lambda text: f"{text[:2]}\x1b[1;31m{text[2:]}",
    "wide": "\0".join,
    "hex": lambda text: text.encode().hex(),
    "upper-hex": lambda text: text.encode().hex(":").upper(),
    "c-array": lambda text: ", ".join(map(hex, text.encode()))[2:],
    "decimal": lambda text: str(list(text.encode())),
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "echo-base64": lambda text: base64.b64encode(f"{text}\n".encode()).decode(),
}


def letters_left(redacted):
    return "".join(filter(str.isalnum, redacted.replace("[redacted]", "")))


@pytest.mark.parametrize("way", SHOWN)
def test_passphrase_is_removed_however_it_is_shown(way):
    for phrase in PHRASES:
        line = f"cannot unlock with {SHOWN[way](phrase)} (retrying)"
        redacted = redact_console(line.encode(), known(phrase))
        assert letters_left(redacted) == "cannotunlockwithretrying", (line, redacted)


@pytest.mark.parametrize("phrase", ["x", "42", "!$%", "' '", "é"])
def test_shortest_secrets_are_removed(phrase):
    assert redact(f"got <{phrase}> again", known(phrase)) == "got <[redacted]> again"


@pytest.mark.parametrize(
    "shown",
    [
        *(HORSE[:size] for size in (4, 5, 9, 27)),
        *(HORSE[start:] for start in (1, 16, 24)),
        HORSE.replace("ä", "?"),
        HORSE.replace("ä", "a"),
        HORSE.replace("ä", "ae"),
        "horse, battery, correct",
    ],
)
def test_part_of_a_passphrase_is_removed(shown):
    assert letters_left(redact(f"saw {shown}...", known(HORSE))) == "saw"


@pytest.mark.parametrize("kept", [1, 3, 12])
@pytest.mark.parametrize("between", ["", "\n"])
def test_secret_across_the_length_limit_is_removed(kept, between):
    tail = between + HORSE[-kept:]
    text = f"{'lost ' * 9000}{HORSE[:-kept]}{tail}" + " " * (KEPT_CHARACTERS - len(tail) - 3)
    assert redact(text + "end", known(HORSE)).split()[5:] == ["[redacted]", "end"]


@pytest.mark.parametrize("key", [KEY, b"z\x99\x02R", b"\x89\r\\\xe2q"], ids=bytes.hex)
def test_binary_key_leaves_none_of_its_letters(key):
    for shown in (
        key,
        repr(key)[1:].encode(),
        base64.b32encode(key),
        base64.b64encode(b"u:" + key),
    ):
        redacted = redact_console(b"key " + shown + b" end", [Secret("k", key)])
        assert letters_left(redacted) == "keyend", shown


def test_log_that_a_scan_still_convicts_is_withheld(monkeypatch):
    monkeypatch.setattr(redaction, "secret_spans", lambda text, secrets: ())
    phrase = "quartz jumping vexed wombat oxygen"
    assert redact(f"typed {phrase}", known(phrase)) == redaction.WITHHELD


def test_derived_value_is_removed():
    secret = Secret("key", KEY, "aes", {"token": b"plum-orchard"})
    for shown in ("plum-orchard", "cGx1bS1vcmNo\nYXJk"):
        assert redact(f"sent {shown}.", [secret]) == "sent [redacted]."


@pytest.mark.parametrize("words", ["-tx1z", "-tx4z"])
def test_text_column_of_a_dump_is_masked(words):
    dump = through("/usr/bin/od", "-Ad", words)(b"unknown to the host, yet masked")
    assert not any(map(str.isalpha, letters_left(redact(dump, []))))


@pytest.mark.parametrize(
    "line",
    [
        "ssh-keygen: id_ed25519 is not an Ed25519 key (try ed448, x448, x25519, 256)",
        "Ed25519PrivateKey: InvalidKeyException in ChaCha20Poly1305",
        "cannot open /tmp/build/Release/libcrypto.so",
        "2027-01-04 16:20:21 Schlüssel ungültig",
    ],
)
def test_harmless_words_stay(line):
    assert redact(line, [Secret("key", KEY, "aes"), *known("hunter2")]) == line


def test_register_dump_is_masked():
    dump = "DR0: 00000ed25519f00d DR1: ed25519c4b1a77e0 EAX: a25519f R8: 0xed25519"
    assert redact(dump, []) == "DR0: [redacted] DR1: [redacted] EAX: [redacted] R8: [redacted]"


def test_unknown_keys_in_base64_are_not_taken_for_words():
    keys = random.Random(3)
    lines = [base64.b64encode(keys.randbytes(16)).decode() for _ in range(600)]
    assert max(map(len, map(letters_left, redact("\n".join(lines), []).split()))) == 0


@pytest.mark.parametrize("phrase", PHRASES)
def test_command_is_whole_unless_it_holds_the_secret(phrase):
    command = "keytrace check --key-file horse.txt -- ./vault 2718281828"
    assert redact_command(command, known(phrase)) == command
    redacted = redact_command(shlex.join(["vault", f"--with={phrase}"]), known(phrase))
    assert letters_left(redacted) == "vaultwith"


@pytest.mark.parametrize("name", [HORSE, "hunter2!", "Zm9vYmFyIHF1ejEyMzQ1Ng+x"])
def test_secret_typed_for_a_variables_name_is_not_quoted(name):
    with pytest.raises(KeytraceError, match=r"^environment\.\(withheld\): String should match"):
        program_cell(["/bin/true"], None, [], {name: ""}, 0, False, "")
