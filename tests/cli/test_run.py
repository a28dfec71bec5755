# SPDX-License-Identifier: MIT
"""`keytrace run`, through the installed command."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from keytrace.harness.build.tools import all_tools
from keytrace.scenarios.store import ResultsFolder

TWO_CELLS = ("run", "--target", "none", "--state", "normal", "--state", "s4", "--jobs", "1")


def cells_in(folder):
    results = json.loads((folder / "keytrace-results/results.json").read_text())
    return {(cell["target"], cell["state"]): cell for cell in results["cells"]}


def test_default_matrix_gives_the_papers_verdicts(kernel, run_keytrace, tmp_path):
    done = run_keytrace("run")
    assert done.returncode == 0, done.stdout + done.stderr
    cells = cells_in(tmp_path)
    assert len(cells) == 9 * 4
    for state in ("swap", "s3", "s4"):
        assert cells.pop(("bear", state))["verdict"] == "not-applicable"
    for (target, state), cell in cells.items():
        leaks = target in ("generic-aes", "aesni", "openssl-ecc")
        assert cell["verdict"] == ("leak" if leaks else "clean"), (target, state)
        assert cell["aeskeyfind"] == (target in ("generic-aes", "aesni"))
        assert cell["longest_match"] >= 20 if leaks else cell["longest_match"] < 8
        assert all(all(seen["controls"].values()) for seen in cell["checkpoints"])

    # Kernel memory is never swapped, but it is hibernated.
    assert [seen["verdict"] for seen in cells["aesni", "swap"]["checkpoints"]] == ["leak", "clean"]
    assert {seen["verdict"] for seen in cells["aesni", "s4"]["checkpoints"]} == {"leak"}
    # crypto_alloc_skcipher takes the context that holds the schedules from kmalloc.
    in_slabs = {
        (seen["medium"], found["layer"])
        for seen in cells["aesni", "s4"]["checkpoints"]
        for found in seen["findings"]
        if found["kind"] == "aes-schedule" and "slab cache kmalloc-" in (found["owner"] or "")
    }
    assert in_slabs == {("ram", ""), ("hibernation", "hibernation")}
    held = [["DR0", "DR1", "DR2", "DR3"]] * 2
    assert [
        (each["checkpoint"], each["holding_key"]) for each in cells["tresor", "s3"]["registers"]
    ] == [
        ("before", held),
        ("asleep", [[], []]),
        ("awake", [[], []]),
        ("in-use-again", held),
    ]
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["tresor", "swap", "no", "RAM", "no"] in [row[:5] for row in rows]
    assert ["generic-aes", "s4", "yes", "-", "RAM+disk", "32"] in [row[:6] for row in rows]
    assert [path.name for path in tmp_path.rglob("*.*")] == ["results.json"]


def test_users_key_is_traced_and_shows_only_in_kept_dumps(kernel, run_keytrace, tmp_path):
    key = os.urandom(32)
    (tmp_path / "my, key.txt").write_text(key.hex())
    done = run_keytrace(
        *("run", "--target", "generic-aes", "--state", "swap"),
        *("--key-file", "my, key.txt", "--keep-evidence"),
    )
    assert done.returncode == 0, done.stderr
    assert key.hex() not in done.stdout + done.stderr
    out = tmp_path / "keytrace-results"
    kept = {
        Path(name).name: out / name
        for name in cells_in(tmp_path)["generic-aes", "swap"]["evidence"]
    }
    assert set(kept) == {"swapping.elf", "swap-disk.img", "console.log"}
    assert {path.stat().st_mode & 0o777 for path in kept.values()} == {0o600}
    assert key in kept["swapping.elf"].read_bytes()
    assert key.hex() in subprocess.check_output(
        ["aeskeyfind", "-q", kept["swapping.elf"]], text=True
    )
    assert run_keytrace("scan", out / "results.json", "--key-file", "my, key.txt").returncode == 0


def test_key_that_is_in_every_image_gives_no_verdict(kernel, run_keytrace, tmp_path):
    (tmp_path / "key").write_text(bytes(range(32)).hex())
    done = run_keytrace("run", "--target", "tresor", "--state", "s3", "--key-file", "key")
    assert done.returncode == 3, done.stdout
    assert cells_in(tmp_path)["tresor", "s3"]["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "tresr"], "unknown target 'tresr'. Did you mean tresor?"),
        (["--state", "S3"], "unknown state 'S3'. Did you mean s3?"),
        (["matrx"], "Did you mean matrix?"),
        (["typo.toml"], "typo.toml: state: unknown key here. Did you mean states?"),
        (["short.hex"], "short.hex is not TOML"),
        (["--shard", "3/2"], "--shard takes I/N"),
        (["--key-file", "short.hex"], "an AES key has 16, 24 or 32 bytes, and this one has 20"),
        (["--key-file", "absent"], "no such file"),
        (["--kernel-source", "absent"], "absent does not exist"),
        (["--kernel-source", "."], "holds no Linux source"),
        (["--out", "short.hex/results"], "Not a directory"),
    ],
)
def test_bad_input_is_named_and_nothing_runs(run_keytrace, tmp_path, arguments, message):
    (tmp_path / "typo.toml").write_text('state = ["s3"]')
    (tmp_path / "short.hex").write_text(os.urandom(20).hex())
    done = run_keytrace("run", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("command", ["doctor", "build", "run"])
def test_missing_tools_are_named_with_their_packages(run_keytrace, tmp_path, command):
    for tool in all_tools():
        if "/" not in tool.name and tool.package not in ("aeskeyfind", "qemu-system-x86"):
            (tmp_path / tool.name).symlink_to(shutil.which(tool.name))
    done = run_keytrace(command, PATH=str(tmp_path))
    assert done.returncode == 2
    assert "apt-get install qemu-system-x86 aeskeyfind\n" in done.stderr


def test_only_those_who_run_bear_need_arm_tools(kernel, run_keytrace, tmp_path):
    for program in Path("/usr/bin").iterdir():
        if "arm" not in program.name:
            (tmp_path / program.name).symlink_to(program)
    doctor = run_keytrace("doctor", PATH=str(tmp_path))
    assert doctor.returncode == 0 and doctor.stdout.count("needed only for bear") == 2
    done = run_keytrace("build", "bear", PATH=str(tmp_path))
    assert done.returncode == 2
    assert "apt-get install qemu-system-arm gcc-arm-none-eabi\n" in done.stderr
    other = run_keytrace(*TWO_CELLS, "--timeout", "0.1", PATH=str(tmp_path))
    assert other.returncode == 3, other.stderr


def test_doctor_is_content_here(kernel, run_keytrace):
    assert run_keytrace("doctor").returncode == 0


def test_guest_that_times_out_exits_3(kernel, run_keytrace):
    done = run_keytrace("run", "--target", "none", "--state", "s3", "--timeout", "0.1")
    assert done.returncode == 3
    assert "none/s3 is inconclusive: the guest hung" in done.stdout
    assert "clean" not in done.stdout


@pytest.mark.parametrize("variable", ["TMPDIR", "out"])
def test_full_disk_exits_2(kernel, run_keytrace, tmp_path, variable):
    small = tmp_path / "small"
    small.mkdir()
    script = 'mount -t tmpfs -o size=16m none "$0" && exec "$@"'
    prefix = ("unshare", "--map-root-user", "--mount", "sh", "-c", script, small)
    if variable == "TMPDIR":
        done = run_keytrace(*TWO_CELLS, prefix=prefix, TMPDIR=str(small))
    else:
        done = run_keytrace(*TWO_CELLS, "--keep-evidence", "--out", small, prefix=prefix)
    assert done.returncode == 2, done.stderr
    assert ("is full" if variable == "TMPDIR" else "No space left") in done.stderr
    assert "clean" not in done.stdout and "Traceback" not in done.stderr


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return outcome


def command_of(pid):
    """Empty once the process has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [
        ("keytrace", signal.SIGINT, 130),
        ("keytrace", signal.SIGTERM, -signal.SIGTERM),
        ("keytrace", signal.SIGKILL, -signal.SIGKILL),
        ("qemu", signal.SIGKILL, 3),
    ],
)
def test_signal_keeps_finished_cells_and_leaves_nothing(
    kernel, keytrace_command, tmp_path, victim, number, status
):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with subprocess.Popen(
        ["env", "--default-signal=INT", f"TMPDIR={scratch}", keytrace_command, *TWO_CELLS],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert any(line.startswith("[1/2]") for line in process.stderr)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        (qemu,) = wait_for(
            lambda: [pid for pid in children.read_text().split() if command_of(pid)[:4] == "qemu"]
        )
        os.kill(int(qemu) if victim == "qemu" else process.pid, number)
        _, complaint = process.communicate()

    assert process.returncode == status
    assert ("interrupted" in complaint) == (number != signal.SIGKILL)
    assert "Traceback" not in complaint
    assert [cell["verdict"] for cell in cells_in(tmp_path).values()] == ["clean", "inconclusive"]
    wait_for(lambda: not command_of(qemu))
    assert list(scratch.iterdir()) == []


def test_runs_take_turns_in_one_folder_and_damage_meanwhile_is_named(
    kernel, keytrace_command, run_keytrace, tmp_path
):
    cache, out = tmp_path / "cache", tmp_path / "keytrace-results"
    cell = ("run", "--target", "none", "--state", "normal")
    cache.mkdir()
    out.mkdir()
    (cache / kernel.folder.name).symlink_to(kernel.folder)
    with ResultsFolder(out).claimed():
        process = subprocess.Popen(
            ["env", f"KEYTRACE_CACHE={cache}", keytrace_command, *cell],
            cwd=tmp_path,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert any("waiting for another keytrace" in line for line in process.stderr)
        assert list(out.iterdir()) == []
        (archive,) = cache.glob("program-agent-*/files.cpio")
        archive.write_bytes(b"")
    _, complaint = process.communicate()
    assert process.returncode == 2 and f"damaged, at {archive.parent}." in complaint
    assert run_keytrace(*cell, KEYTRACE_CACHE=str(cache)).returncode == 0


@pytest.mark.parametrize("hardware", [True, False])
def test_results_that_no_run_could_remake_are_not_replaced(run_keytrace, tmp_path, hardware):
    versions = dict.fromkeys(("keytrace", "qemu", "accelerator", "kernel"), "")
    imported = {
        "environment": {**versions, "cpus": 0, "memory_mib": 0},
        "cells": [{"scenario": "hardware", "target": "tresor", "state": "s3", "hardware": True}],
    }
    text = json.dumps(imported if hardware else {"written by": "another program"})
    (tmp_path / "results.json").write_text(text)
    done = run_keytrace("run", "--out", ".")
    assert done.returncode == 2 and "another --out" in done.stderr
    assert (tmp_path / "results.json").read_text() == text
