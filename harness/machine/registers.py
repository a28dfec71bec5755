# SPDX-License-Identifier: MIT
"""Reads each vCPU's registers from outside the guest."""

import re
import struct

from keytrace.errors import GuestError
from keytrace.harness.machine.evidence import Fragment, Registers
from keytrace.harness.machine.qemu import Qemu
from keytrace.harness.machine.scratch import ScratchFile
from keytrace.targets.sdk import Trial

# "R8 =0000000000000000", or a vector register as several words with the highest first.
REGISTER = re.compile(r"\b(R[A-Z0-9]+|DR[0-3]|[XYZ]MM\d+) ?=((?:[0-9a-f]{8,}\b ?)+)")

# The monitor shows no MSRs, so they come from the migration format, which QEMU keeps stable:
# a section named "cpu", its instance, version 12, and then fields at fixed offsets.
CPU_SECTION = re.compile(rb"\x03cpu\0\0\0.\0\0\0\x0c", re.DOTALL)
DR0_OFFSET, VARIABLE_MTRRS_OFFSET = 488, 1021
FIRST_VARIABLE_MTRR = 0x200
INTERRUPTS_ENABLED = 1 << 9


def fragments_of(registers: Registers, where: str) -> list[Fragment]:
    return [
        Fragment(f"{name} {where}", value.to_bytes(64 if "MM" in name else 8, "little"))
        for name, value in registers.items()
    ]


def key_msrs(trial: Trial) -> list[int]:
    """Those of a target's key registers that are not DR0-3, which are all that a test can read."""
    if trial.atomic_section and not trial.key_registers():
        raise GuestError("the target keeps a key in registers, but does not say in which")
    others = [name for name in trial.key_registers() if not re.fullmatch("DR[0-3]", name)]
    if unknown := [name for name in others if not name.startswith("MSR")]:
        raise GuestError(f"this test can store debug registers and MSRs, but not {unknown[0]}")
    return [int(name.removeprefix("MSR"), 16) for name in others]


async def _shown_by_monitor(qemu: Qemu) -> list[Registers]:
    return [
        {name: int(digits.replace(" ", ""), 16) for name, digits in REGISTER.findall(section)}
        for section in (await qemu.ask_monitor("info registers -a")).split("CPU#")[1:]
    ]


async def every_cpu_has_stopped(qemu: Qemu) -> bool:
    """Whether each CPU of a paused guest is halted, with interrupts off."""
    cpus = re.findall(r"[RE]FL=(\w+).* HLT=(\d)", await qemu.ask_monitor("info registers -a"))
    stopped = [halted == "1" and not int(flags, 16) & INTERRUPTS_ENABLED for flags, halted in cpus]
    return stopped == [True] * qemu.hardware.cpus


async def read_working_registers(qemu: Qemu) -> list[Registers]:
    """General and vector registers, by CPU."""
    return [
        {name: value for name, value in cpu.items() if not name.startswith("DR")}
        for cpu in await _shown_by_monitor(qemu)
    ]


async def read_registers(qemu: Qemu) -> list[Registers]:
    """General, debug and vector registers and the variable MTRRs of a paused guest, by CPU."""
    cpus = await _shown_by_monitor(qemu)
    with ScratchFile(in_memory=True) as state:
        await qemu.command("xen-save-devices-state", {"filename": str(state.path), "live": False})
        devices = state.path.read_bytes()
    # Since QEMU 9 this takes a suspended guest out of that state, and `cont` puts it back.
    if (await qemu.command("query-status"))["status"] == "save-vm":
        await qemu.command("cont")
    sections = [header.end() for header in CPU_SECTION.finditer(devices)]
    if not len(cpus) == len(sections) == qemu.hardware.cpus:
        raise GuestError("QEMU did not show the registers of every CPU")

    for cpu, start in zip(cpus, sections, strict=True):
        if (cpu.get("DR0"),) != struct.unpack_from(">Q", devices, start + DR0_OFFSET):
            raise GuestError("QEMU's monitor and its saved state disagree about DR0")
        mtrrs = struct.unpack_from(">16Q", devices, start + VARIABLE_MTRRS_OFFSET)
        cpu |= {f"MSR{number:#x}": value for number, value in enumerate(mtrrs, FIRST_VARIABLE_MTRR)}
    return cpus
