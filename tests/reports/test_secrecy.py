# SPDX-License-Identifier: MIT
"""No report holds key material, by the word of our own scanner."""

import base64
import json
import random
import struct

import pytest

from keytrace import Secret, load_report, scan
from keytrace.reports.formats import FORMATS
from keytrace.scenarios.redaction import redact_console

KEY = random.Random(1).randbytes(32)
SECRETS = [Secret("volume", KEY, "aes")]


def everything(out):
    report = load_report(out)
    return "\n".join(report.render(format) for format in FORMATS).encode()


def test_key_that_the_guest_prints_reaches_no_report(kernel, run_keytrace, tmp_path):
    (tmp_path / "key").write_text(KEY.hex())
    cell = ("--target", "tresor+printed-registers", "--state", "normal", "--key-file=key")
    done = run_keytrace("run", *cell, "--keep-evidence", "--out", "out")
    assert done.returncode == 0, done.stdout + done.stderr
    out = tmp_path / "out"
    assert scan(next(out.rglob("console.log")), SECRETS).verdict == "leak"

    published = everything(out) + (out / "results.json").read_bytes()
    assert b"DR0: [redacted] DR1: [redacted]" in published
    assert scan(published, SECRETS).verdict == "clean"
    (stored,) = json.loads((out / "results.json").read_text())["cells"]
    assert stored["command"] == f"keytrace run matrix {' '.join(cell)}"


def test_key_among_a_programs_arguments_reaches_no_report(kernel, run_keytrace, tmp_path):
    (tmp_path / "key").write_text(KEY.hex())
    run_keytrace("check", "--key-file", "key", "--out", "out", "--", "/bin/echo", KEY.hex())
    published = everything(tmp_path / "out") + (tmp_path / "out/results.json").read_bytes()
    assert b"--out out -- /bin/echo [redacted]" in published
    assert scan(published, SECRETS).verdict == "clean"


def test_passphrase_that_a_failing_program_prints_is_shown_nowhere(kernel, run_keytrace, tmp_path):
    (tmp_path / "key").write_text("correct horse battery stäple\n", "utf-8")
    line = 'read -r it; echo "cannot unlock ed25519 with $it" | tee /dev/console; exit 1'
    done = run_keytrace("check", "--key-file", "key", "--out", "out", "--", "/bin/sh", "-c", line)
    assert "cannot unlock ed25519 with [redacted]" in done.stdout
    published = everything(tmp_path / "out") + (tmp_path / "out/results.json").read_bytes()
    for word in (b"correct horse", b"battery", "äple".encode(), b"e4ple"):
        assert word not in published + (done.stdout + done.stderr).encode()


def test_key_in_a_finding_reaches_no_report(cell, folder):
    leaky = cell("generic-aes/normal")
    leaky["checkpoints"][0]["findings"][0]["key"] = KEY.hex()
    out = folder(leaky)
    assert scan(out / "results.json", SECRETS).verdict == "leak"
    assert scan(everything(out), SECRETS).verdict == "clean"


@pytest.mark.parametrize(
    "printed",
    [
        KEY.hex().upper(),
        KEY.hex(" "),
        KEY.hex(":"),
        KEY.hex(" ", 2),
        f"{KEY[0] << 20 | 0xABCDE:#x}",
        ", ".join(map(hex, KEY)),
        " ".join(map(str, KEY)),
        str(struct.unpack_from("<Q", KEY)[0]),
        base64.b64encode(KEY).decode(),
    ],
)
def test_data_is_masked_even_if_the_host_does_not_know_the_key(printed):
    line = f"[    1.234567] resume succeeded = {printed} (on CPU 1)"
    masked = "[    1.234567] resume succeeded = [redacted] (on CPU 1)"
    assert redact_console(line.encode(), []) == masked


def test_secret_that_looks_like_words_is_removed():
    phrase = b"quartz jumping vexed wombat oxygen"
    secrets = [Secret("phrase", phrase, "passphrase")]
    assert redact_console(b"typed " + phrase, secrets) == "typed [redacted]"
