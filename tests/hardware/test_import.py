# SPDX-License-Identifier: MIT
"""Fetching a capture and making a cell of it, on images that are put together here."""

import gzip
import hashlib
import hmac
import json
import os
import re
import socket
import struct
import subprocess
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from keytrace.errors import KeytraceError
from keytrace.harness.capture.boot_disk import build_hardware_image
from keytrace.harness.capture.record import Canaries
from keytrace.model.secret import Secret
from keytrace.scenarios.lab.importing import LabSetup, enrolled_key, import_cell
from keytrace.scenarios.lab.receiving import receive_from_disk
from keytrace.scenarios.run.batch import prepare
from keytrace.scenarios.run.building import Settings
from keytrace.scenarios.run.selection import select_cells
from keytrace.scenarios.store import ResultsFolder
from keytrace.targets import find_target

KEY, CANARY = os.urandom(32), os.urandom(16)
SETUP = LabSetup([Secret("volume", KEY, "aes")], Canaries(CANARY, 10))


def lime_image(canaries=10, extra=b""):
    ram = (b"".join(CANARY.ljust(4096, b"\0") for _ in range(canaries)) + extra).ljust(2**16, b"\0")
    return struct.pack("<IIQQ8x", 0x4C694D45, 1, 2**20, 2**20 + len(ram) - 1) + ram


def record_of(image, **changes):
    record = {
        "format_version": 1,
        "kernel": "6.1.0",
        "kernel_build": "#1",
        "time": "2025-01-01T00:00:00Z",
        "sha256": hashlib.sha256(image).hexdigest(),
        "size": len(image),
        "ranges": [{"address": 2**20, "size": len(image) - 32}],
        "skipped": [],
    }
    return json.dumps(record | changes).encode()


def stream_of(image):
    return image + bytes(-len(image) % 4096) + record_of(image).ljust(2**16, b"\0")


STREAM = stream_of(lime_image())


def cell_of(folder, image, setup=SETUP, record=None):
    (path := folder / "ram.lime").write_bytes(image)
    if record:
        (folder / "ram.lime.json").write_bytes(record)
    return import_cell(path, find_target("tresor"), "cold-boot", setup)


def test_imports_add_up_and_a_key_is_a_leak_even_without_canaries(tmp_path):
    ResultsFolder(tmp_path / "out").add(cell_of(tmp_path, lime_image()))
    ResultsFolder(tmp_path / "out").add(cell_of(tmp_path, lime_image(0, KEY)))
    cells = json.loads((tmp_path / "out/results.json").read_text())["cells"]
    assert [(cell["hardware"], cell["verdict"], cell["as_expected"]) for cell in cells] == [
        (True, "clean", True),
        (True, "leak", False),
    ]


def test_run_does_not_replace_a_cell_that_was_imported_while_it_built(kernel, tmp_path):
    batch = prepare(select_cells([], ["none"], ["normal"]), Settings(), tmp_path / "out")
    ResultsFolder(tmp_path / "out").add(cell_of(tmp_path, lime_image()))
    imported = (tmp_path / "out/results.json").read_text()
    with pytest.raises(KeytraceError, match="holds results from hardware"):
        batch.run()
    assert (tmp_path / "out/results.json").read_text() == imported


def test_import_waits_for_a_run_and_leaves_other_files_alone(keytrace_command, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "results.json.partial").write_text("precious")
    (tmp_path / "ram.lime").write_bytes(lime_image(0, KEY))
    (tmp_path / "key").write_text(KEY.hex())
    options = ("--target", "aesni", "--state", "cold-boot", "--key-file", "key", "--out", "out")
    command = [keytrace_command, "import", "ram.lime", *options]
    with ResultsFolder(out).claimed():
        process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        assert any("waiting for another keytrace" in line for line in process.stderr)
        assert not (out / "results.json").exists()
    process.communicate()
    assert process.returncode == 0
    assert {path.name for path in out.iterdir()} == {"results.json", "results.json.partial"}
    assert (out / "results.json.partial").read_text() == "precious"


@pytest.mark.parametrize(
    ("control", "changes"),
    [
        ("most_canaries", {"image": lime_image(4)}),
        ("every_byte_read", {"image": lime_image()[:-100]}),
        ("canary", {"setup": replace(SETUP, canaries=None)}),
        ("dummy_key", {"setup": replace(SETUP, dummy_key=os.urandom(32))}),
        (
            "key_known",
            {"setup": replace(SETUP, secrets=[Secret("p", b"qZ7!kx9#Lm2w", "passphrase")])},
        ),
        ("matches_record", {"record": record_of(lime_image(9))}),
        (
            "all_ram_captured",
            {"record": record_of(lime_image(), skipped=[{"address": 0, "size": 1}])},
        ),
    ],
)
def test_one_failed_control_keeps_an_import_from_being_clean(tmp_path, control, changes):
    cell = cell_of(tmp_path, **{"image": lime_image()} | changes)
    assert cell.verdict == "inconclusive"
    assert [name for name, met in cell.checkpoints[0].controls.items() if not met] == [control]


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "clean"),
        ({"skipped": [{"address": 0, "size": 1}]}, "inconclusive"),
        ({"ranges": [{"address": at, "size": 2**16} for at in (2**20, 2**32)]}, "inconclusive"),
    ],
)
def test_record_still_counts_once_its_image_is_compressed(tmp_path, changes, verdict):
    (tmp_path / "ram.lime.gz").write_bytes(gzip.compress(lime_image()))
    (tmp_path / "ram.lime.json").write_bytes(record_of(lime_image(), **changes))
    cell = import_cell(tmp_path / "ram.lime.gz", find_target("tresor"), "cold-boot", SETUP)
    assert (cell.verdict, cell.notes["kernel"]) == (verdict, "6.1.0")


def test_import_does_not_rewrite_edited_results_as_sound_ones(tmp_path):
    ResultsFolder(tmp_path).add(cell := cell_of(tmp_path, lime_image(0, KEY)))
    path = tmp_path / "results.json"
    path.write_text(edited := path.read_text().replace('"leak"', '"clean"', 1))
    with pytest.raises(KeytraceError, match=r"was edited.*another --out"):
        ResultsFolder(tmp_path).add(cell)
    assert path.read_text() == edited


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_key_record_gives_the_key_only_for_its_own_passphrase(tmp_path, encoding):
    # The first PBKDF2-HMAC-SHA256 block is an HMAC of the salt, for one iteration.
    salt = os.urandom(16)
    key = hmac.digest(b"right", salt + b"\0\0\0\1", "sha256")
    check = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(b"cpukey check v1\x20")
    record = tmp_path / "record"
    line = f"cpukey-record 1 pbkdf2-sha256 1 256 {salt.hex()} {check.hex()}\r\n"
    record.write_text(line, encoding)
    assert enrolled_key(record, [Secret("p", b"right", "passphrase")]).value == key
    with pytest.raises(KeytraceError, match="no --key-file holds the passphrase"):
        enrolled_key(record, [Secret("p", b"wrong", "passphrase")])


@pytest.mark.parametrize(
    ("disk", "complaint"),
    [
        (STREAM[:5000], "cut short"),
        (STREAM[:9000] + b"!" + STREAM[9001:], "does not match the size and digest"),
        (lime_image() + bytes(2**17), "no version 1 capture record"),
        (bytes(2**17), "does not start with a LiME capture"),
    ],
    ids=["cut", "flipped", "unfinished", "blank"],
)
def test_damaged_capture_is_refused_and_leaves_no_file(tmp_path, disk, complaint):
    (tmp_path / "disk").write_bytes(disk)
    with pytest.raises(KeytraceError, match=complaint):
        receive_from_disk(tmp_path / "disk", tmp_path / "ram.lime")
    assert [path.name for path in tmp_path.iterdir()] == ["disk"]


@pytest.mark.parametrize("existing", ["ram.lime", "ram.lime.json"])
def test_receiving_replaces_no_file(tmp_path, existing):
    (tmp_path / "disk").write_bytes(STREAM)
    (tmp_path / existing).write_text("precious")
    with pytest.raises(KeytraceError, match="never replaces"):
        receive_from_disk(tmp_path / "disk", tmp_path / "ram.lime")
    assert (tmp_path / existing).read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 2


def test_receiver_does_not_accept_a_damaged_stream(keytrace_command, tmp_path):
    command = [keytrace_command, "receive", "--listen", "127.0.0.1:0", tmp_path / "ram.lime"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as receiver:
        port = int(re.fullmatch(r"listening on 127.0.0.1:(\d+)\n", receiver.stderr.readline())[1])
        with socket.create_connection(("127.0.0.1", port)) as line:
            line.sendall(STREAM[:9000] + b"!" + STREAM[9001:])
            assert line.recv(1) == b""
        assert "does not match" in receiver.stderr.read()
    assert (receiver.returncode, list(tmp_path.iterdir())) == (2, [])


def test_hardware_build_checks_its_input_before_it_builds(tmp_path):
    tresor, notes = find_target("tresor"), tmp_path / "notes"
    notes.write_text("precious")
    with pytest.raises(KeytraceError, match="nothing is overwritten"):
        build_hardware_image([tresor], tmp_path)
    with pytest.raises(KeytraceError, match="not a kernel config"):
        build_hardware_image([tresor], tmp_path / "lab", config=notes)
    with pytest.raises(KeytraceError, match="its own image"):
        build_hardware_image([tresor, find_target("tresor+dirty-xmm")], tmp_path / "lab")
    assert list(tmp_path.iterdir()) == [notes]
