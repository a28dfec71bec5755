# SPDX-License-Identifier: MIT
"""The speed of `keytrace scan` as a whole process, beside aeskeyfind and a plain read.

Exits with 1 if a target is missed. It needs free space and page cache for two images.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import scan_images
from benchmarks.timing import BIN, Timing, time_command
from keytrace.scanners.structures.aes.schedule import expand_key

KEY = np.random.default_rng(2).bytes(32)
SLICE = 256 << 20
MAX_MEMORY = 512 << 20
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}


@dataclass(frozen=True)
class Run(Timing):
    size: int

    @property
    def speed(self) -> float:
        return self.size / self.seconds


class Bench:
    def __init__(self, folder: Path, repeats: int) -> None:
        self.repeats = repeats
        self.key_file = folder / "key.hex"
        self.key_file.write_text(KEY.hex())
        self.missed = 0

    def time(self, command: list[str], size: int, status: int = 0, **environment: str) -> Run:
        """The fastest of the runs."""
        timings = (time_command(command, status, **environment) for _ in range(self.repeats))
        best = min(timings, key=lambda timing: timing.seconds)
        return Run(**vars(best), size=size)

    def scan(self, image: Path, *, keyed: bool, leak: bool = False, **environment: str) -> Run:
        command = [str(BIN / "keytrace"), "scan", str(image), "--json"]
        command += ["--key-file", str(self.key_file)] if keyed else []
        # This run fills Numba's cache and the page cache.
        first = subprocess.run(command, capture_output=True, env=os.environ | environment)
        if first.returncode > 1 or (leak and not first.returncode):
            sys.exit(f"{command} ended with {first.returncode}: {first.stderr.decode()}")
        size = json.loads(first.stdout)["images"][0]["bytes_scanned"]
        return self.time(command, size, first.returncode, **environment)

    def row(
        self, name: str, run: Run, result: str = "", target: str = "", met: bool = True
    ) -> None:
        met = met and (run.memory < MAX_MEMORY or not target)
        self.missed += not met
        memory = run.memory >> 20 if target else ""
        print(
            f"| {name} | {run.seconds:.2f} | {run.cpu_seconds:.2f} | {run.speed / 1e6:,.0f} "
            f"| {memory} | {result} | {target}{'' if met else ' MISSED'} |",
            flush=True,
        )


def apart(write: Callable[..., None], *arguments: object) -> None:
    """Write an image in another process, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write, *arguments).result()
    os.sync()


def compare_with_peers(bench: Bench, image: Path, part: Path) -> dict[bool, Run]:
    # The first read fills the page cache.
    subprocess.run(["cat", image], stdout=subprocess.DEVNULL, check=True)
    read = bench.time(["sh", "-c", 'exec cat "$0" > /dev/null', str(image)], image.stat().st_size)
    bench.row("plain read (`cat`)", read)
    peer = bench.time(["aeskeyfind", "-q", str(part)], part.stat().st_size)
    bench.row("aeskeyfind, first 256 MiB", peer)
    small = bench.scan(part, keyed=False)
    ratio = small.speed / peer.speed
    bench.row("scan, first 256 MiB", small, f"{ratio:.1f}x aeskeyfind", "over 1x", ratio > 1)
    runs = {}
    for suffix, environment in ("", {}), (", built for Haswell", AVX2):
        for keyed, target in (False, 60), (True, 30):
            run = bench.scan(image, keyed=keyed, **environment)
            runs.setdefault(keyed, run)
            ratio = run.speed / peer.speed
            result = f"{ratio:.0f}x aeskeyfind, {run.speed / read.speed:.0%} of a read"
            name = ("scan with a key" if keyed else "scan") + suffix
            bench.row(name, run, result, f"{target}x", ratio >= target)
    return runs


def look_for_cliffs(bench: Bench, image: Path, usual: dict[bool, Run]) -> None:
    schedule = expand_key(KEY)
    # Name, the bytes that repeat, and whether it is a leak without and with the key.
    cases = [
        ("random", np.random.default_rng(3).bytes(16 << 20), False, False),
        ("zeros", b"\0", False, False),
        ("repeating text", b"the same line again\n", False, False),
        ("repeating word of the key", KEY[:4], False, False),
        ("full of the key", KEY, False, True),
        ("full of its schedule", schedule, True, True),
        ("full of the key, unevenly", scan_images.unevenly(KEY), False, True),
        ("full of its schedule, unevenly", scan_images.unevenly(schedule), True, True),
    ]
    for name, unit, *leaks in cases:
        apart(scan_images.write_repeated, image, usual[False].size, unit)
        for keyed in (False, True):
            run = bench.scan(image, keyed=keyed, leak=leaks[keyed])
            ratio = run.seconds / usual[keyed].seconds
            label = name + (", with a key" if keyed else "")
            bench.row(label, run, f"{ratio:.1f}x the time", "at most 3x", ratio <= 3)


def scale_up(bench: Bench, image: Path, usual: Run) -> None:
    program = "import sys, benchmarks.scan_images as images; images.scan_tenfold(*sys.argv[1:])"
    command = [sys.executable, "-c", program, str(image), str(bench.key_file)]
    run = bench.time(command, 10 * usual.size)
    ratio = run.seconds / usual.seconds
    name = f"{run.size / 2**30:.0f} GiB, with a key"
    bench.row(name, run, f"{ratio:.1f}x the time", "at most 11x", ratio <= 11)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, default=4, help="the image's size (default 4)")
    parser.add_argument("--repeats", type=int, default=2, help="timed runs of each (default 2)")
    arguments = parser.parse_args()
    if not shutil.which("aeskeyfind"):
        sys.exit("aeskeyfind is not installed. Install Debian's package of that name.")
    with tempfile.TemporaryDirectory(prefix="keytrace-bench-") as name:
        image, part, other = (Path(name, each) for each in ("mixed", "slice", "other"))
        apart(scan_images.write_mixed, image, int(arguments.gib * 2**30))
        apart(scan_images.write_mixed, part, SLICE)
        bench = Bench(Path(name), arguments.repeats)
        print("| Run | Seconds | CPU seconds | MB/s | Peak MiB | Result | Target |")
        print("|---|--:|--:|--:|--:|---|---|")
        usual = compare_with_peers(bench, image, part)
        scale_up(bench, image, usual[True])
        look_for_cliffs(bench, other, usual)
    sys.exit(1 if bench.missed else 0)


if __name__ == "__main__":
    main()
