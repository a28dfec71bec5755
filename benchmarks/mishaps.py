# SPDX-License-Identifier: MIT
"""Disturbs `keytrace run` at seeded random moments, and then checks that the next run works.

It mounts a disk of its own, so `benchmarks.reliability` starts it in a mount namespace.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from random import Random

import psutil

from benchmarks.runs import Run, Site
from benchmarks.tables import print_table

ENDINGS = {0: "True result", 2: "Clear error", 3: "Inconclusive"}
COLUMNS = (*ENDINGS.values(), "Stopped", "Wrong or unclear", "Left behind", "Next run failed")

Mishap = Callable[[Site, Run, Random], Run | None]
"""Acts on a run that is under way. It returns any run that it starts itself."""


def kill_qemu(site: Site, run: Run, random: Random) -> None:
    while run.process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(run.process.pid).children():
                if child.name().startswith("qemu") and "-S" in child.cmdline():
                    child.kill()
                    return
        time.sleep(0.02)


def signal_keytrace(number: int, site: Site, run: Run, random: Random) -> None:
    run.process.send_signal(number)


def fill_disk(site: Site, run: Run, random: Random) -> None:
    """And keep it full, since the run frees space as each cell ends."""
    with tempfile.TemporaryFile(dir=site.folder, buffering=0) as filler:
        while run.process.poll() is None:
            with suppress(OSError):
                filler.write(bytes(2**20))
                continue
            time.sleep(0.02)


def spoil_cache(site: Site, run: Run, random: Random) -> None:
    """One file of every second product is overwritten in places, cut short or deleted."""
    # The kernel is spared, since it would take minutes to build again.
    sealed = sorted(seal.parent for seal in site.cache.glob("*/.seal"))
    products = [product for product in sealed if not product.name.startswith("kernel-")]
    for product in random.sample(products, len(products) // 2):
        victim = random.choice(sorted(path for path in product.iterdir() if path.is_file()))
        size, harm = victim.stat().st_size, random.choice(("overwrite", "cut", "delete"))
        if harm == "overwrite":
            with victim.open("r+b") as file:
                for _ in range(64):
                    os.pwrite(file.fileno(), random.randbytes(8), random.randrange(size - 8))
        elif harm == "cut":
            os.truncate(victim, random.randrange(size))
        else:
            victim.unlink()


def start_rival(site: Site, run: Run, random: Random) -> Run:
    return Run(site, *run.arguments)


def start_rival_in_place(site: Site, run: Run, random: Random) -> Run:
    return Run(site, *run.arguments, folder=run.folder)


# Each with the endings that it may cause, besides a true result, and words that name the cause.
MISHAPS: dict[str, tuple[Mishap, dict[int, Sequence[str]]]] = {
    "QEMU killed": (kill_qemu, {3: ["QEMU ended with status -9"]}),
    "keytrace gets SIGTERM": (partial(signal_keytrace, signal.SIGTERM), {-signal.SIGTERM: [""]}),
    "keytrace gets SIGKILL": (partial(signal_keytrace, signal.SIGKILL), {-signal.SIGKILL: [""]}),
    "Disk filled": (fill_disk, {2: ["is full", "No space left"]}),
    "Cache spoiled": (spoil_cache, {2: ["damaged"]}),
    "Second run, same cache": (start_rival, {}),
    "Second run, same cache and `--out`": (start_rival_in_place, {}),
}


def ending(run: Run, allowed: dict[int, Sequence[str]]) -> str:
    if run.status == 0:
        true = bool(run.cells) and not run.inconclusive
    else:
        true = any(words in run.output for words in allowed.get(run.status, ()))
    if true and not run.wrong and "Traceback" not in run.output:
        return ENDINGS.get(run.status, "Stopped")
    print(f"ended with {run.status}:\n{run.output}", file=sys.stderr)
    return "Wrong or unclear"


def try_once(site: Site, name: str, seconds: float, random: Random) -> Counter[str]:
    mishap, allowed = MISHAPS[name]
    target, states = random.choice(sorted(site.states.items()))
    cells = [f"--target={target}"]
    cells += [f"--state={state}" for state in random.sample(states, min(2, len(states)))]
    # Half of the runs have programs to build first, so that a mishap can also strike a build.
    if random.random() < 0.5:
        for seal in site.cache.glob("program-*/.seal"):
            shutil.rmtree(seal.parent)
    run = Run(site, *cells)
    # A third of the mishaps come early, and the rest once guests are running.
    if stage := random.randrange(3):
        run.wait_until_started()
    time.sleep(random.uniform(0, seconds / (1 if stage else 2)))
    in_time = run.process.poll() is None
    rival = mishap(site, run, random) if in_time else None
    # A rival in the same folder replaces the results, so they are read once it is done.
    (rival or run).process.wait()
    runs = [each.finish() for each in (run, rival) if each]
    left = site.processes_left() + [name for each in runs for name in each.files_left()]
    if not in_time:
        return try_once(site, name, seconds, random)

    counts = Counter(ending(each, allowed) for each in runs)
    again = Run(site, *cells, folder=run.folder).finish()
    left += site.processes_left() + again.files_left() + site.unfinished_builds()
    if left:
        print(f"left behind: {left}", file=sys.stderr)
    counts.update({"Left behind": len(left), "Next run failed": ending(again, {}) != ENDINGS[0]})
    print(f"{name}, {' '.join(cells)}: {', '.join(+counts)}", file=sys.stderr)
    site.restore_cache()
    return counts


@contextmanager
def small_disk() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="keytrace-bench-") as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2g", "none", folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def main(times: int, seed: int, targets: Sequence[str]) -> bool:
    totals = {name: Counter[str]() for name in MISHAPS}
    with small_disk() as folder:
        site = Site(folder, targets)
        # The first run may have kernels of the scanner to compile.
        one_cell = (f"--target={min(site.states)}", "--state=normal")
        seconds = min(Run(site, *one_cell).finish().seconds for _ in range(2))
        for number in range(times):
            for name, counts in totals.items():
                counts.update(try_once(site, name, seconds, Random(f"{seed} {name} {number}")))
    rows = [[name, *(counts[column] for column in COLUMNS)] for name, counts in totals.items()]
    print_table(["Mishap", *COLUMNS], rows)
    return not any(counts[column] for counts in totals.values() for column in COLUMNS[-3:])


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
