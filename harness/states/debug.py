# SPDX-License-Identifier: MIT
"""Each ordinary way in which a kernel hands out, prints or overwrites the key registers."""

from collections.abc import AsyncGenerator

from keytrace.errors import GuestError
from keytrace.harness.machine.evidence import Evidence, Excerpts, Fragment
from keytrace.harness.machine.guest import Guest
from keytrace.targets.sdk import Trial
from keytrace.targets.sdk.platforms import CANARY_FILE
from keytrace.targets.support import probes

parts = probes.PARTS

USERS = {"user": 1000, "root": 0}
# Each probe, and what it must have put into the kernel log by the time that root has tried it.
PROBES = {
    "ptrace": "",
    "perf": "",
    "core": "",
    "warn": "CR2:",
    "sysrq": "sysrq: Show Regs",
    "hotplug": "CPU 1 is now offline",
    "msr": "",
    "rdpmc": "",
}


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    await guest.load_module("warn")
    await guest.run("dmesg -n 8")
    outputs = []
    for probe, trace in PROBES.items():
        for user, uid in USERS.items():
            output = await guest.run(f"probe {probe} {uid}")
            outputs.append(Fragment(f"what {probe} showed to {user}", output.encode()))
            if probe == "hotplug" and user == "root":
                await trial.enter_again(guest)
            yield await guest.collect(f"{probe}-as-{user}")
        if trace not in await guest.run(f"dmesg | grep -F '{trace}' | tail -n 1"):
            raise GuestError(f"the {probe} probe left no trace in the kernel log")
    await trial.work(guest)

    await guest.run(f"echo canary $(xxd -p -c 32 {CANARY_FILE}) > /dev/kmsg")
    logs = [
        Fragment("the kernel log", (await guest.run("dmesg")).encode()),
        Fragment("the console", bytes(guest.vm.console.output)),
    ]
    canary = all(guest.canary.hex().encode() in log.contents for log in logs)
    controls = {
        "canary": canary,
        "whole_console": guest.vm.console.position == len(logs[1].contents),
    }
    yield Excerpts("logs", "logs", [*logs, *outputs], controls=controls)
