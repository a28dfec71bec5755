# SPDX-License-Identifier: MIT
"""One guest with a different key in each kind of place, dumped once for all tests and workers."""

import asyncio
import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

from keytrace.harness.build.initramfs import build_system
from keytrace.harness.capture.reboot import capture_to_disk
from keytrace.harness.machine.guest import boot
from keytrace.harness.machine.qemu import Hardware
from keytrace.model.secret import Secret
from keytrace.targets.sdk import CHANNEL_HEADERS, Module, Program
from keytrace.targets.sdk.parts import CPUKEY
from keytrace.targets.support.lime import CAPTURE, lime_module
from tests.guest import FOLDER

PLACES = Module("places", (CPUKEY, FOLDER / "places"))
HOLDER = Program(FOLDER / "holder.c", CHANNEL_HEADERS)
IN_PROCESS = (
    *("stack", "heap", "data", "anonymous", "guarded"),
    *("file", "named-file", "memfd", "pipe", "registers"),
)
IN_KERNEL = (
    *("kernel-variable", "per-cpu", "module-variable", "slab", "freed-slab", "vmalloc"),
    *("kernel-stack", "large-allocation", "buddy", "per-cpu-free"),
)


@dataclass
class Dump:
    folder: Path

    def __post_init__(self):
        self.qmp, self.lime = self.folder / "qmp.elf", self.folder / "ram.lime"
        facts = json.loads((self.folder / "facts.json").read_text())
        self.secrets = [Secret(name, bytes.fromhex(key)) for name, key in facts["keys"].items()]
        self.told = facts["told"]
        """What the guest itself said: PIDs and virtual addresses."""
        self.processes = facts["processes"]

    def key_file(self, name):
        return self.folder / f"{name}.key"


@pytest.fixture(scope="session")
def dump(kernel, tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "owners"
    with FileLock(f"{folder}.lock"):
        if not (folder / "facts.json").exists():
            folder.mkdir(exist_ok=True)
            asyncio.run(_plant_and_dump(kernel, folder))
    return Dump(folder)


async def _plant_and_dump(kernel, folder):
    keys = {name: os.urandom(32) for name in (*IN_PROCESS, *IN_KERNEL)}
    system = build_system(kernel, [PLACES, HOLDER, lime_module(), CAPTURE])
    async with boot(system, Hardware(), [129 * 2**20]) as guest:
        # This file is named after the key in it.
        name = f"/tmp/{keys['named-file'].hex()[:7]}"
        with guest.keys.offering(*(keys[name] for name in IN_PROCESS)):
            report = await guest.run(f"mkfifo /tmp/out; holder {name} > /tmp/out & cat /tmp/out")
        told = {name: int(value, 16) for name, value in map(str.split, report.splitlines())}
        await guest.run(f"until grep -q ') S' /proc/{told['pid']}/stat; do usleep 9000; done")

        # Linux does not write to the far end of these.
        symbols = (kernel.folder / "System.map").read_text()
        log, nmi = (
            int(re.search(rf"(\w+) . {name}\n", symbols)[1], 16)
            for name in ("__log_buf", "exception_stacks")
        )
        addresses = f"kernel_variable={log + 0x1F000:#x} per_cpu_variable={nmi + 0x100:#x}"
        with guest.keys.offering(*(keys[name] for name in IN_KERNEL)):
            listing = await guest.run(
                f"head -qn1 /proc/[0-9]*/stat; exec insmod /lib/places.ko {addresses}"
            )
        shutil.copy((await guest.collect("planted")).image, folder / "qmp.elf")
        told["thread"] = int(await guest.run("pidof keeper"))
        await capture_to_disk(guest, 0)
        shutil.copy(guest.disks[0].file, folder / "ram.lime")

    for name, key in keys.items():
        (folder / f"{name}.key").write_text(key.hex())
    facts = {
        "keys": {name: key.hex() for name, key in keys.items()},
        "told": told,
        "processes": dict(re.findall(r"^(\d+) \((.*)\)", listing, re.MULTILINE)),
    }
    (folder / "facts.json").write_text(json.dumps(facts))
