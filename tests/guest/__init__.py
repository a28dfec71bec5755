# SPDX-License-Identifier: MIT
"""Programs that tests put into a guest, and the checks that many of them make."""

from pathlib import Path

from keytrace.scanners.scan import scan
from keytrace.scenarios.detectors.snapshots import Sought, search_image
from keytrace.targets.sdk import Program
from keytrace.targets.sdk.parts import AF_ALG, CPUKEY_UAPI

FOLDER = Path(__file__).parent
VECTORS = Program(FOLDER / "vectors.c", (AF_ALG, CPUKEY_UAPI))


async def keyed_cpus(guest):
    return (await guest.run("cat /sys/class/misc/cpukey/keyed_cpus")).strip()


async def debug_registers(guest):
    """DR0-3 of each CPU as 32 bytes, read by QEMU."""
    return [
        b"".join(cpu[f"DR{n}"].to_bytes(8, "little") for n in range(4))
        for cpu in (await guest.collect_registers("test")).registers
    ]


async def leaks_in_ram(guest, secrets):
    """The findings for these secrets, in a dump that is shown to hold the canary."""
    evidence = await guest.collect("test")
    result = scan(evidence.image, secrets, markers={"canary": guest.canary})
    assert result.markers["canary"][""] >= 1
    assert result.verdict != "inconclusive", result.reason
    return [finding for finding in result.findings if finding.secret]


def judge(evidence, trial, canary, expected):
    """The checkpoint that a search of this image alone would give."""
    sought = Sought(trial.secrets, canary, trial.markers(), trial.key_registers())
    seen = search_image(evidence, sought)
    return seen.decided(evidence.checkpoint, evidence.medium, expected, evidence.required_controls)


async def start_job(guest, command):
    await guest.run(f"rm -f /tmp/status; ({command}; echo $? > /tmp/status) > /tmp/output 2>&1 &")


async def job_is_waiting(guest):
    """True once a process is stuck in I/O, and false if the job ends instead."""
    script = """
    stuck=0
    while [ ! -e /tmp/status ] && [ $stuck -lt 5 ]; do
        grep -q '^[0-9]* (exercise) D' /proc/[0-9]*/stat && stuck=$((stuck + 1)) || stuck=0
        usleep 50000
    done
    [ ! -e /tmp/status ]
    """
    return (await guest.attempt(script))[0] == 0


async def job_status(guest):
    return int(await guest.run("until [ -s /tmp/status ]; do usleep 9000; done; cat /tmp/status"))


async def at_console(guest, command, *answers):
    prompts = (b"Passphrase: ", b"Again: ")
    return await guest.run_at_console(command, dict(zip(prompts, answers, strict=False)))
