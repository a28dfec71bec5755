# SPDX-License-Identifier: MIT
"""Lists each instruction in a kernel or module that could touch a key register."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal

from keytrace.harness.code.symbols import Function, disassemble, source_lines
from keytrace.targets.sdk.parts import SUPPORT

Reach = Literal["debug", "key-msr", "computed-msr"]

# As in the kernel patch that reserves them.
KEY_MSRS = (
    *(range(0xC1, 0xC9), range(0x4C1, 0x4C9), range(0x1900, 0x1A00), range(0x309, 0x310)),
    *(range(0xC0010004, 0xC0010008), range(0xC0010200, 0xC001020C), range(0x200, 0x240)),
)
# A call to one of the kernel's wrappers counts as the access. Each takes the MSR in this register.
WRAPPERS = {
    r"native_(read|write)_msr(_safe)?|(rd|wr)msrl?(_safe)?|msr_(set|clear)_bit": "di",
    r"(rd|wr)msrl?(_safe)?_on_cpus?": "si",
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
    found = [
        (function, address, text, reach)
        for function in disassemble(binary)
        for address, text, reach in _accesses_in(function)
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


def _accesses_in(function: Function) -> Iterator[tuple[int, str, Reach]]:
    for position, instruction in enumerate(function.instructions):
        text = " ".join(instruction.text.split())
        if re.search(r"%d[br][0-3]\b", text):
            yield instruction.address, text, "debug"
        elif text == "rdpmc":
            yield instruction.address, text, "key-msr"
        elif register := _msr_register(text):
            number = _constant(function, position, register)
            if number is None:
                yield instruction.address, text, "computed-msr"
            elif any(number in numbers for numbers in KEY_MSRS):
                yield instruction.address, f"{text} ({number:#x})", "key-msr"


def _msr_register(text: str) -> str | None:
    if "msr" not in text:
        return None
    if re.fullmatch(r"(ds )?(rdmsr|wrmsr|wrmsrns)", text):
        return "cx"
    callee = re.fullmatch(r"(?:call|jmp) \w+ <(\w+)[\w.]*>", text)
    matches = (
        register for name, register in WRAPPERS.items() if callee and re.fullmatch(name, callee[1])
    )
    return next(matches, None)


def _constant(function: Function, position: int, register: str) -> int | None:
    """The register's value there, if straight-line code sets it to a constant."""
    jumps = (re.match(r"j\w+ +(\w+) <", each.text) for each in function.instructions)
    joins = {int(jump[1], 16) for jump in jumps if jump}
    for index in reversed(range(position)):
        if function.instructions[index + 1].address in joins:
            return None
        text = function.instructions[index].text.partition("#")[0].rstrip()
        if constant := re.fullmatch(rf"mov +\$(0x\w+),%e{register}", text):
            return int(constant[1], 16)
        overwrites = (
            rf"[ ,]%([er]?{register}l?|{register[0]}[lh])$|^(call|jmp|ret|cpuid|rep|xchg|rdtscp)"
        )
        if re.search(overwrites, text):
            return None
    return None
