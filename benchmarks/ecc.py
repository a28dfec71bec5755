# SPDX-License-Identifier: MIT
"""The ecc target's own assembly, run natively, beside `openssl speed ecdhk163`.

Both are timed in CPU time, in alternate rounds. Exits with 1 if the target is missed.
"""

import re
import subprocess
import sys
from statistics import median

from benchmarks.native import FOLDER, native_program
from keytrace.targets.ecc import programs
from keytrace.targets.sdk.parts import CPUKEY

ROUNDS = 5
TARGET_RATIO = 4
PAPER_RATIO = 1.78
SOURCES = (
    FOLDER / "ecc.c",
    programs.FOLDER / "point.c",
    programs.FOLDER / "ladder.S",
    CPUKEY / "stage.S",
)


def openssl_speed() -> float:
    command = ("openssl", "speed", "-mr", "-seconds", "1", "ecdhk163")
    finished = subprocess.run(command, capture_output=True, text=True)
    row = re.search(r"^\+F5:\d+:163:([\d.]+):", finished.stdout, re.MULTILINE)
    if not row:
        sys.exit(f"`{' '.join(command)}` measured nothing: {finished.stderr.strip()}")
    return float(row[1])


def main() -> int:
    with native_program(*SOURCES) as program:
        pairs = [
            (float(subprocess.check_output([program, "1"])), openssl_speed()) for _ in range(ROUNDS)
        ]
    ratios = [ours / theirs for ours, theirs in pairs]
    version = " ".join(subprocess.check_output(["openssl", "version"], text=True).split()[:2])

    print(f"ECDH on sect163k1, median of {ROUNDS} rounds")
    for name, speeds in zip(("ecc", version), zip(*pairs, strict=True), strict=True):
        speed = median(speeds)
        print(f"  {name:16}{speed:9,.0f} per second  {1e6 / speed:6.1f} us each")
    met = median(ratios) >= TARGET_RATIO
    print(
        f"  ratio {median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f}); "
        f"paper {PAPER_RATIO}x; target {TARGET_RATIO}x {'met' if met else 'MISSED'}"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
