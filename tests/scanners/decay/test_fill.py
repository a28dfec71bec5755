# SPDX-License-Identifier: MIT
import re
import signal
import subprocess

import pytest

from keytrace import UniformDecay, measure_decay, simulate_decay
from keytrace.scanners.decay.fill import fill
from keytrace.scanners.decay.pattern import pattern_pages
from keytrace.targets.sdk.parts import DECAY_FILL

SEED = (1 << 64) - 5


def test_python_fill_repeats_the_pattern():
    with fill(SEED, 1) as memory:
        assert memory[:] == (pattern_pages(SEED).tobytes() * 16)[: 1 << 20]


def test_command_holds_the_pattern_until_it_is_stopped(keytrace_command):
    command = [keytrace_command, "decay", "fill", "--seed", "7", "--mib", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        process.terminate()
    assert line.startswith("filled 2 MiB with seed 7")
    assert process.returncode == -signal.SIGTERM


def test_printed_source_compiles_and_refuses_bad_arguments(run_keytrace, tmp_path):
    program = tmp_path / "decay-fill"
    compiler = ["gcc", "-x", "c", "-O2", "-Wall", "-Wextra", "-Werror", "-o", program, "-"]
    subprocess.run(compiler, input=run_keytrace("decay", "source").stdout, text=True, check=True)
    for arguments, cause in ((["-1"], "not a number"), (["1", "999999999"], "free to fill")):
        result = subprocess.run([program, *arguments], capture_output=True, text=True)
        assert (result.returncode, cause in result.stderr) == (2, True)


@pytest.mark.anyio
async def test_guest_s_fill_is_found_whole_and_its_decay_is_measured(boot_guest, tmp_path):
    guest = await boot_guest([DECAY_FILL])
    await guest.run(f"(decay-fill {SEED} || echo failed) > /tmp/fill 2>&1 &")
    said = await guest.run("until [ -s /tmp/fill ]; do usleep 50000; done; cat /tmp/fill")
    mib = int(re.match(rf"filled (\d+) MiB with seed {SEED}", said)[1])
    assert mib > guest.vm.hardware.memory_mib / 2
    dump = (await guest.collect("filled")).image

    # Every page of the C program's pattern equals one of the Python pattern's, bit for bit.
    intact = measure_decay(dump, SEED, filled_mib=mib)
    assert (intact.memory, intact.pages["pattern"]) == ("intact", mib * 256)

    with (tmp_path / "cold.lime").open("wb") as file:
        simulate_decay(dump, file, UniformDecay(0.3, 0.001, stripe_kib=8192))
    cold = measure_decay(tmp_path / "cold.lime", SEED, filled_mib=mib)
    (tmp_path / "cold.lime").unlink()
    assert (cold.memory, cold.overwritten) == ("decayed", 0)
    assert len(cold.regions) >= mib // 8
    for region in cold.regions:
        assert region.ground_state == region.address >> 23 & 1
        assert region.decay == pytest.approx(0.3, abs=0.02)
