# SPDX-License-Identifier: MIT
"""Lists each instruction in a kernel or module that could touch a key register."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal

import iced_x86 as x86
from iced_x86 import Mnemonic, Register

from keytrace.harness.code.machine_code import Function, functions_in
from keytrace.harness.code.symbols import source_lines
from keytrace.targets.sdk.parts import SUPPORT

Reach = Literal["debug", "key-msr", "computed-msr"]

# As in the kernel patch that reserves them.
KEY_MSRS = (
    *(range(0xC1, 0xC9), range(0x4C1, 0x4C9), range(0x1900, 0x1A00), range(0x309, 0x310)),
    *(range(0xC0010004, 0xC0010008), range(0xC0010200, 0xC001020C), range(0x200, 0x240)),
)
KEY_REGISTERS = {Register.DR0, Register.DR1, Register.DR2, Register.DR3}
MSR_INSTRUCTIONS = (Mnemonic.RDMSR, Mnemonic.WRMSR, Mnemonic.WRMSRNS)
STRAIGHT = (x86.FlowControl.NEXT, x86.FlowControl.CONDITIONAL_BRANCH)
READS = (x86.OpAccess.READ, x86.OpAccess.COND_READ)
# A call to one of the kernel's wrappers counts as the access. Each takes the MSR in this register.
WRAPPERS = {
    r"native_(read|write)_msr(_safe)?|(rd|wr)msrl?(_safe)?|msr_(set|clear)_bit": Register.RDI,
    r"(rd|wr)msrl?(_safe)?_on_cpus?": Register.RSI,
}


@dataclass(frozen=True)
class Access:
    reach: Reach
    instruction: str
    function: str
    source: str
    """The file and line."""
    reason: str | None
    """Why the allow-list permits it."""


def list_accesses(binary: Path) -> list[Access]:
    functions = list(functions_in(binary))
    names = {each.address: each.name for each in functions} if binary.suffix != ".ko" else {}
    found = [
        (function, address, text, reach)
        for function in functions
        for address, text, reach in _accesses_in(function, names)
    ]
    allowed = [
        entry
        for path in sorted(SUPPORT.parent.glob("**/allowed-accesses.toml"))
        for entry in tomllib.loads(path.read_text())["allow"]
    ]
    accesses = []
    for section in dict.fromkeys(function.section for function, *_ in found):
        inside = [each for each in found if each[0].section == section]
        # Only a module's addresses count from the start of a section.
        within = section if binary.suffix == ".ko" else ""
        lines = source_lines(binary, [address for _, address, *_ in inside], within)
        for (function, _, text, reach), line in zip(inside, lines, strict=True):
            name, source = function.name.lstrip(".").split(".")[0], line.partition(" (")[2][:-1]
            reasons = (
                entry["reason"]
                for entry in allowed
                if entry["reach"] == reach
                and any(fnmatch(name, p) or fnmatch(source, f"*{p}:*") for p in entry["in"])
            )
            accesses.append(Access(reach, text, name, source, next(reasons, None)))
    return accesses


def _accesses_in(function: Function, names: Mapping[int, str]) -> Iterator[tuple[int, str, Reach]]:
    for position, instruction in enumerate(function.instructions):
        at, mnemonic, callee = instruction.ip, instruction.mnemonic, None
        if mnemonic in (Mnemonic.CALL, Mnemonic.JMP):
            callee = function.relocations.get(at + 1) or names.get(instruction.near_branch_target)
        if mnemonic == Mnemonic.RDPMC:
            yield at, _text(instruction), "key-msr"
        elif instruction.op0_register in KEY_REGISTERS or instruction.op1_register in KEY_REGISTERS:
            yield at, _text(instruction), "debug"
        elif register := Register.RCX if mnemonic in MSR_INSTRUCTIONS else _msr_argument(callee):
            text = f"{_text(instruction).split()[0]} {callee}" if callee else _text(instruction)
            number = _constant(function, position, register)
            if number is None:
                yield at, text, "computed-msr"
            elif any(number in numbers for numbers in KEY_MSRS):
                yield at, f"{text} ({number:#x})", "key-msr"


def _text(instruction: x86.Instruction) -> str:
    """As the kernel's own assembly spells it."""
    return x86.Formatter(x86.FormatterSyntax.GAS).format(instruction).replace("%dr", "%db")


def _msr_argument(callee: str | None) -> int | None:
    if not callee or "msr" not in callee:
        return None
    name = callee.partition(".")[0]
    return next((at for pattern, at in WRAPPERS.items() if re.fullmatch(pattern, name)), None)


def _constant(function: Function, position: int, register: int) -> int | None:
    """The register's value there, if straight-line code sets it to a constant."""
    joins = {each.near_branch_target for each in function.instructions}
    for earlier in reversed(function.instructions[:position]):
        if earlier.next_ip in joins or earlier.flow_control not in STRAIGHT:
            return None
        for used in x86.InstructionInfoFactory().info(earlier).used_registers():
            if (
                x86.RegisterExt.full_register(used.register) == register
                and used.access not in READS
            ):
                return earlier.immediate32 if earlier.code == x86.Code.MOV_R32_IMM32 else None
    return None
