# SPDX-License-Identifier: MIT
"""The `reset` state, and LiME against QEMU's own view of RAM."""

import json

import pytest

from keytrace.harness.capture.reboot import capture_to_disk
from keytrace.harness.machine.evidence import ImageFile
from keytrace.targets import default_targets, find_target
from keytrace.targets.sdk import PC
from keytrace.targets.support.lime import CAPTURE, lime_module
from tests.guest import judge
from tests.sweeps import sweep

KEEP_KEYS_IN_RAM = {"generic-aes", "aesni", "openssl-ecc"}
ON_A_PC = [name for name, target in default_targets().items() if target.platform is PC]


def verdict_for(target_name):
    return "leak" if target_name in KEEP_KEYS_IN_RAM else "clean"


@pytest.mark.parametrize("target_name", sweep(ON_A_PC, in_ci=["aesni", "tresor"]))
def test_only_keys_in_ram_outlive_a_reset(kernel, run_keytrace, tmp_path, target_name):
    done = run_keytrace("run", "--target", target_name, "--state", "reset", "--out", "out")
    assert done.returncode == 0, done.stdout + done.stderr
    (cell,) = json.loads((tmp_path / "out/results.json").read_text())["cells"]
    at_reset, rebooted = cell["checkpoints"]
    assert [at_reset["verdict"], rebooted["verdict"]] == [verdict_for(target_name)] * 2
    assert not cell["hardware"]

    measures = rebooted["measures"]
    # The kernel alone is more than 8 MiB.
    assert 8 * 2**20 < measures["overwritten_bytes"] < measures["ram_bytes"] / 5
    # About half of this small guest is its kernel, its files, or set aside for the capture system.
    assert measures["canaries_planted"] * 4096 > measures["ram_bytes"] / 4
    assert measures["canaries_found"] > 0.85 * measures["canaries_planted"]
    assert "the boot overwrote" in done.stdout

    if target_name == "tresor":
        held = {each["checkpoint"]: each["holding_key"] for each in cell["registers"]}
        assert held == {"before": [["DR0", "DR1", "DR2", "DR3"]] * 2, "at-reset": [[], []]}


@pytest.mark.anyio
@pytest.mark.exhaustive  # CI compares the two in tests/owners.
@pytest.mark.parametrize("target_name", ON_A_PC)
async def test_lime_and_qemu_agree_about_a_running_guest(boot_guest, target_name):
    target = find_target(target_name)
    trial = target.trial(None)
    guest = await boot_guest(
        [*target.parts, lime_module(), CAPTURE], [*trial.disk_sizes, 129 * 2**20]
    )
    await trial.start(guest)
    await trial.work(guest)

    dumped = judge(await guest.collect("dump"), trial, guest.canary, "either")
    await capture_to_disk(guest, disk := len(trial.disk_sizes))
    captured = judge(
        ImageFile("lime", "ram", guest.disks[disk].file), trial, guest.canary, "either"
    )

    assert dumped.verdict == captured.verdict == verdict_for(target_name)
    assert dumped.aeskeyfind == captured.aeskeyfind
    in_both = {found.address for found in dumped.findings if found.secret}
    in_both &= {found.address for found in captured.findings if found.secret}
    assert bool(in_both) == (target_name in KEEP_KEYS_IN_RAM)
