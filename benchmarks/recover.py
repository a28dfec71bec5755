# SPDX-License-Identifier: MIT
"""Measure `keytrace recover` on fresh keys: the headline figures, the curve, and wrong keys.

Exits with 1 if it reports a wrong key anywhere.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.scan_images import write_mixed
from benchmarks.timing import BIN
from keytrace import UniformDecay, recover, simulate_decay
from keytrace.reports.recovery_curve import Point, draw_curve
from keytrace.scanners.decay.model import decay_pages
from keytrace.scanners.decay.pattern import PAGE
from keytrace.scanners.structures.aes.schedule import expand_key

REVERSE = 0.001
IMAGE_SIZE = 256 << 20
LOCATED_FIGURES = ((128, 0.6), (128, 0.7), (256, 0.55), (256, 0.6), (256, 0.65))
LOCATED_CURVE = (0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8)
IMAGE_CURVE = (0.1, 0.2, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55)
CURVE_BUDGET = 3


class Trials:
    def __init__(self, folder: Path, keys: int) -> None:
        self._folder, self._keys = folder, keys
        self._random = np.random.default_rng()
        self.wrong = 0

    def located(self, bits: int, rate: float, budget: float) -> Point:
        """Each schedule alone, with the two ground states in turn."""
        outcomes, seconds = Counter[str](), []
        for index in range(self._keys):
            key = self._random.bytes(bits // 8)
            stored = expand_key(key)
            page = np.frombuffer(bytearray(stored.ljust(PAGE)), np.uint8)
            decay_pages(page, 0, UniformDecay(rate, REVERSE, index % 2), self._seed())
            started = time.process_time()
            result = recover(page[: len(stored)].tobytes(), budget=budget)
            seconds.append(time.process_time() - started)
            outcomes.update("right" if f.key == key.hex() else "wrong" for f in result.findings)
            if not result.findings:
                outcomes[result.unresolved[0].cause if result.unresolved else "missed"] += 1
        self.wrong += outcomes["wrong"]
        print(
            f"located AES-{bits} at {rate:.0%}: {dict(outcomes)}, CPU median "
            f"{median(seconds):.2f} s, longest {max(seconds):.2f} s",
            flush=True,
        )
        return Point(f"AES-{bits}", rate, self._keys, outcomes["right"])

    def in_image(self, rate: float, ground: int, budget: float) -> list[Point]:
        """All keys at random byte offsets in one image, through the command."""
        keys = [self._random.bytes(size) for size in (16, 32) for _ in range(self._keys)]
        image = self._decayed_image(keys, UniformDecay(rate, REVERSE, ground))
        command = [BIN / "keytrace", "recover", image, "--json"]
        before = os.times()
        run = subprocess.run([*command, f"--budget={budget}"], stdout=subprocess.PIPE)
        *_, user, system, seconds = np.subtract(os.times(), before)
        found = {bytes.fromhex(finding["key"]) for finding in json.loads(run.stdout)["findings"]}
        right = Counter(8 * len(key) for key in found.intersection(keys))
        self.wrong += (wrong := len(found.difference(keys)))
        print(
            f"image at {rate:.0%} to {ground}: {right[128]} AES-128 and {right[256]} AES-256 of "
            f"{self._keys} each, {wrong} wrong, {seconds:.1f} s, CPU {user + system:.1f} s",
            flush=True,
        )
        return [
            Point(f"AES-{bits}, ground state {ground}", rate, self._keys, right[bits])
            for bits in (128, 256)
        ]

    def _decayed_image(self, keys: list[bytes], model: UniformDecay) -> Path:
        background, warm, cold = (self._folder / name for name in ("background", "warm", "cold"))
        if not background.exists():
            write_mixed(background, IMAGE_SIZE)
        data, share = bytearray(background.read_bytes()), IMAGE_SIZE // len(keys)
        for index, key in enumerate(keys):
            stored = expand_key(key)
            start = index * share + int(self._random.integers(share - len(stored)))
            data[start : start + len(stored)] = stored
        warm.write_bytes(data)
        with cold.open("wb") as output:
            simulate_decay(warm, output, model, self._seed(), raw=True)
        return cold

    def _seed(self) -> int:
        return int(self._random.integers(1 << 63))


def figures(trials: Trials) -> None:
    for ground in (0, 1):
        trials.in_image(0.3, ground, 50)
    for bits, rate in LOCATED_FIGURES:
        trials.located(bits, rate, 50)


def curve(trials: Trials, output: Path) -> None:
    in_image = [
        point
        for ground in (0, 1)
        for rate in IMAGE_CURVE
        for point in trials.in_image(rate, ground, CURVE_BUDGET)
    ]
    located = [
        trials.located(bits, rate, CURVE_BUDGET)
        for bits in (128, 192, 256)
        for rate in LOCATED_CURVE
    ]
    panels = {"In a 256 MiB image": in_image, "A located schedule": located}
    draw_curve(panels).savefig(output, dpi=90)


def wrong_keys(trials: Trials) -> None:
    """Where a wrong key is likeliest: long keys, with many bits lost."""
    for bits, rate in ((256, 0.55), (256, 0.6), (192, 0.6)):
        trials.located(bits, rate, CURVE_BUDGET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["figures", "curve", "wrong-keys"])
    parser.add_argument("--keys", type=int, default=20, help="of each size, for each point")
    parser.add_argument("--output", type=Path, default=Path("recovery-curve.png"))
    options = parser.parse_args()
    # Compiling is no part of any figure.
    recover(expand_key(bytes(range(32))))
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(Path(folder), options.keys)
        if options.what == "curve":
            curve(trials, options.output)
        else:
            (figures if options.what == "figures" else wrong_keys)(trials)
    sys.exit(1 if trials.wrong else 0)


if __name__ == "__main__":
    main()
