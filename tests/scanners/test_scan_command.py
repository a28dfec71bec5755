# SPDX-License-Identifier: MIT
"""`keytrace scan` as a process: its output and exit status."""

import json
import subprocess
import sys

import pytest

from tests.scanners.planting import amid, key_of, noise, schedule

KEY = key_of(32)


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "volume.hex").write_text(KEY.hex())
    (tmp_path / "zero.hex").write_text("00" * 32)
    (tmp_path / "leaky.img").write_bytes(amid(schedule(KEY)))
    (tmp_path / "clean.img").write_bytes(noise(5000))


@pytest.mark.parametrize(
    ("arguments", "status", "last_line"),
    [
        ("clean.img", 0, "clean: no key structure found"),
        ("clean.img leaky.img --key-file volume.hex", 1, "leak: key material of volume"),
        ("missing.img leaky.img", 1, "leak: key structures"),
        ("missing.img clean.img", 2, "inconclusive: cannot open missing.img"),
        ("clean.img --key-file zero.hex", 3, "inconclusive: zero is not distinctive"),
    ],
)
def test_exit_status_follows_the_worst_image(run_keytrace, arguments, status, last_line):
    done = run_keytrace("scan", *arguments.split())
    assert done.returncode == status
    assert done.stdout.splitlines()[-1].startswith(last_line)
    assert KEY[:8].hex() not in done.stdout + done.stderr


def test_json_has_the_documented_fields(run_keytrace):
    done = run_keytrace("scan", "leaky.img", "--key-file", "volume.hex", "--json")
    result = json.loads(done.stdout)
    assert (result["format_version"], result["verdict"]) == (1, "leak")
    assert result["images"] == [
        {"path": "leaky.img", "format": "raw", "bytes_scanned": 2241, "problems": []}
    ]
    assert result["secrets"][0].items() >= {"name": "volume", "longest_match": 32}.items()
    match, found_schedule, _ = result["findings"]
    assert (
        match.items()
        >= {
            "kind": "key-match",
            "address": 1000,
            "length": 32,
            "secret": "volume",
            "form": "as-is",
            "owner": None,
        }.items()
    )
    assert (
        found_schedule.items()
        >= {
            "kind": "aes-schedule",
            "address": 1000,
            "bits": 256,
            "layout": "encrypt",
            "bit_errors": 0,
        }.items()
    )
    assert "key" not in found_schedule


def test_show_keys_prints_the_key(run_keytrace):
    assert f"key: {KEY.hex()}" in run_keytrace("scan", "leaky.img", "--show-keys").stdout


def test_names_cannot_drive_the_terminal(run_keytrace, tmp_path):
    name = "[bold]\x1b[2J\udcff.img"
    (tmp_path / name).write_bytes(noise(100))
    assert run_keytrace("scan", name).stdout.startswith(r"[bold]\x1b[2J\udcff.img: raw")
    assert json.loads(run_keytrace("scan", name, "--json").stdout)["images"][0]["path"] == name


def test_help_results_and_forms_need_no_numba():
    program = (
        "import sys, keytrace.cli, keytrace.model.finding, keytrace.scanners.known.forms\n"
        "keytrace.cli.app(['scan', '--help'], standalone_mode=False)\n"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.DEVNULL)


def test_reading_of_each_key_file_is_told_beside_the_json(run_keytrace, tmp_path):
    (tmp_path / "horse.txt").write_text("correct horse battery staple\n")
    done = run_keytrace(
        "scan", "clean.img", "--key-file=horse.txt", "--key-file=volume.hex", "--json"
    )
    assert json.loads(done.stdout)["verdict"] == "clean"
    assert done.stderr.splitlines() == [
        "read the key file horse.txt as a passphrase of 28 bytes",
        "read the key file volume.hex as an AES key of 32 bytes (hex), "
        "and as a passphrase of 64 bytes (as text)",
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        "scan clean.img --key-file=walrus",
        "run --key-file purple walrus walrus",
        f"check --key-file {'walrus' * 99} -- true",
        "import clean.img --target tresor --state normal --key-file volume.hex --key-record walrus",
        "import clean.img --dummy-key purple walrus",
        "run typed.toml",
    ],
    ids=lambda arguments: arguments[:24],
)
def test_secret_typed_in_place_of_a_path_is_not_echoed(run_keytrace, tmp_path, arguments):
    (tmp_path / "typed.toml").write_text(
        'secrets.key.file = "purple walrus"\n'
        'steps = [{run = "cat", stdin = "key"}, {checkpoint = "end", expect = "clean"}]\n'
    )
    done = run_keytrace(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert "no such file" in done.stderr
    assert "walrus" not in done.stderr
