# SPDX-License-Identifier: MIT
"""Seconds through the command, the Python API and the two plugins, on real guests and their dumps.

Every run must find the key that its guest leaks, or the benchmark stops.
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import keytrace
from benchmarks.guest_images import FILES, KEY_FILE, guest_images
from benchmarks.tables import print_table
from benchmarks.timing import BIN, time_command
from keytrace.scenarios.run.batch import prepare
from keytrace.scenarios.run.building import Settings
from keytrace.scenarios.run.runner import run_cell
from keytrace.scenarios.run.selection import select_cells

LEAK = 1
STOCK_TARGET = "generic-aes"
STATES = ("normal", "swap", "s3", "s4")
# Unpacking is then all that counts, and it is the same through every interface.
SLOW_SECONDS = 5
SCAN_PROGRAM = """
import keytrace, sys
sys.exit(keytrace.scan(sys.argv[1], [keytrace.read_key_file(sys.argv[2])]).verdict == "leak")
"""
STEPS = """
    secret = guest.new_secret()
    guest.run("cat > /tmp/copy", stdin=secret)
    guest.assert_present(secret)
"""
USERS_FILES = {
    "program.py": f"import keytrace\nwith keytrace.boot_guest() as guest:{STEPS}",
    "test_leak.py": f"def test_leak(keytrace_guest):\n    guest = keytrace_guest(){STEPS}",
    "cell.keytrace.toml": f'targets = ["{STOCK_TARGET}"]\nstates = ["normal"]',
}

Command = Sequence[str | Path]


def scan_command(image: Path) -> Command:
    return [BIN / "keytrace", "scan", image, "--key-file", image.with_name(KEY_FILE)]


def volatility_command(image: Path) -> Command:
    # Volatility opens the memory, and looks for the snapshot beside it.
    opened = image.with_suffix(".vmem") if image.suffix == ".vmss" else image
    plugin = ["keytrace.Scan", "--key-file", image.with_name(KEY_FILE)]
    return [BIN / "keytrace-vol", "--offline", "--quiet", "-f", opened, *plugin]


def seconds_of(command: Command, status: int, **environment: str) -> float:
    run = time_command(command, status, **environment)
    if "keytrace.Scan" in command and "\nleak\t" not in run.output:
        sys.exit(f"{command} did not find the key: {run.output}")
    return run.seconds


def api_seconds(image: Path, name: str) -> float:
    secret = keytrace.read_key_file(image.with_name(KEY_FILE))
    started = time.perf_counter()
    result = keytrace.scan(image, [secret])
    seconds = time.perf_counter() - started
    (report,) = result.images
    assert result.verdict == "leak" and not report.problems, result.reason
    assert name.startswith(report.format), (name, report.format)
    return seconds


def evict(image: Path) -> None:
    for path in {image, *image.parent.glob(f"{image.stem}.vmem")}:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def format_rows() -> Iterator[list[str]]:
    small, large = guest_images(128, 8), guest_images(1024, 400)
    api_seconds(small / "raw", "raw")
    seconds_of(volatility_command(small / "raw"), 0)
    for name, file_name in FILES.items():
        little, big = small / file_name, large / file_name
        times = [api_seconds(little, name), seconds_of(scan_command(little), LEAK)]
        evict(big)
        times.append(seconds_of(scan_command(big), LEAK))
        if times[-1] < SLOW_SECONDS:
            times += [seconds_of(scan_command(big), LEAK), api_seconds(big, name)]
            times.append(seconds_of(volatility_command(big), 0))
        yield [name, *(f"{seconds:.2f}" for seconds in times), *["-"] * (6 - len(times))]


def start_rows() -> Iterator[list[str]]:
    image = guest_images(128, 8) / "elf"
    for name, text in USERS_FILES.items():
        Path(name).write_text(text)
    program = [sys.executable, "-c", SCAN_PROGRAM, image, image.with_name(KEY_FILE)]
    cell = [BIN / "keytrace", "run", "--target", STOCK_TARGET, "--state", "normal"]
    # The name, the command, its exit status, and whether to time it with no compiled kernels.
    cases: list[tuple[str, Command, int, bool]] = [
        ("`keytrace --help`", [BIN / "keytrace", "--help"], 0, False),
        ("`keytrace scan`", [BIN / "keytrace", "scan", image], LEAK, True),
        ("`keytrace scan --key-file`", scan_command(image), LEAK, True),
        ("A program that calls `scan`", program, LEAK, False),
        ("`keytrace-vol keytrace.Scan`", volatility_command(image), 0, False),
        ("`keytrace run`, one cell", cell, 0, True),
        ("pytest, the same cell", [BIN / "pytest", "cell.keytrace.toml"], 0, False),
        ("`keytrace check -- cat`", [BIN / "keytrace", "check", "--", "cat"], LEAK, False),
        ("A program that calls `boot_guest`", [sys.executable, "program.py"], 0, False),
        ("pytest, with `keytrace_guest`", [BIN / "pytest", "test_leak.py"], 0, False),
    ]
    for name, command, status, also_cold in cases:
        warm, cold = min(seconds_of(command, status) for _ in range(2)), "-"
        if also_cold:
            cold = f"{seconds_of(command, status, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir='.')):.1f}"
        yield [name, f"{warm:.2f}", cold]


def guest_rows() -> Iterator[list[str]]:
    batch = prepare(select_cells((), [STOCK_TARGET], STATES), Settings(), Path("out"))
    for cpus, memory_mib in (2, 128), (4, 128), (2, 4096):
        hardware = replace(batch.hardware, cpus=cpus, memory_mib=memory_mib, timeout=900)
        row = [f"{cpus} vCPUs, {memory_mib:,} MiB"]
        for cell, _, system in batch.jobs:
            result = asyncio.run(run_cell(cell, cell.trial(), system, hardware))
            assert result.as_expected and result.verdict == "leak", (cell, result.problem)
            row.append(f"{result.seconds:.1f}")
        yield row


def main() -> None:
    small = [f"128 MiB: {how}" for how in ("API", "command")]
    large = [f"1 GiB: {how}" for how in ("command, cold", "command", "API", "Volatility")]
    tables = {
        "starts": (["Whole process", "Seconds", "First run after installing"], start_rows()),
        "formats": (["Format", *small, *large], format_rows()),
        "guests": (["Guest", *(f"`{state}`" for state in STATES)], guest_rows()),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", action="append", choices=tables, help="repeatable (default all)")
    names = parser.parse_args().table or tables
    with tempfile.TemporaryDirectory(prefix="keytrace-bench-") as folder, chdir(folder):
        for name in dict.fromkeys(names):
            print_table(*tables[name])


if __name__ == "__main__":
    main()
