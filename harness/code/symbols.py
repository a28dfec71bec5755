# SPDX-License-Identifier: MIT
"""Names the code that a guest runs, from the kernel, modules and firmware that we built."""

import re
import subprocess
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from keytrace.harness.code.mapped_code import MappedCode

KERNEL_TEXT = range(0xFFFFFFFF80000000, 0xFFFFFFFFA0000000)


@dataclass(frozen=True)
class Instruction:
    address: int
    text: str


@dataclass
class Function:
    name: str
    section: str
    instructions: list[Instruction] = field(default_factory=list)


def disassemble(binary: Path) -> Iterator[Function]:
    """In a module, addresses count from the start of each section."""
    listing = subprocess.check_output(["objdump", "-dr", "--no-show-raw-insn", binary], text=True)
    if binary.suffix == ".ko":
        # A call out of a module names its callee only in the relocation on the next line.
        listing = re.sub(r"\w+ <.*>\n\s+\w+: R_X86_64_PLT32\t(\w+).*", r"0 <\1>", listing)
    for section in listing.split("Disassembly of section ")[1:]:
        heading, *bodies = section.split("\n\n")
        for body in filter(None, bodies):
            lines = re.findall(r"^ *(\w+):\t(.*)", body, re.MULTILINE)
            name = body[body.index("<") + 1 : body.index(">")]
            instructions = [Instruction(int(address, 16), text) for address, text in lines]
            yield Function(name, heading.rstrip(":"), instructions)


def source_lines(binary: Path, addresses: Collection[int], section: str = "") -> list[str]:
    """For each address, its function and its line in the file that holds that function."""
    options = ["--addresses", "--functions", "--inlines", *(["-j", section] if section else [])]
    answer = subprocess.check_output(
        ["addr2line", *options, "-e", binary],
        input=" ".join(f"{a:x}\n" for a in addresses),
        text=True,
    )
    # Inlined calls come first, so the last pair of lines is the outermost.
    frames = [each.splitlines()[-2:] for each in re.split(r"(?m)^0x\w+\n", answer)[1:]]
    build_folder = r".*/scratch/(linux/)?(\./)?|^/.*/(?=arch/x86/)| \(discriminator.*"
    return [f"{function} ({re.sub(build_folder, '', line)})" for function, line in frames]


def _in_program(code: MappedCode, address: int) -> str:
    linked = code.link_address(address)
    place = f"{code.binary.name}+{linked:#x}"
    (line,) = source_lines(code.binary, [linked])
    # In a stripped file, the nearest symbol is seldom the right one.
    return place if line.endswith(("(??:?)", "(??:0)")) else f"{line} at {place}"


def loaded_code(binary: Path) -> list[range]:
    with binary.open("rb") as file:
        return [
            range(segment["p_vaddr"], segment["p_vaddr"] + segment["p_memsz"])
            for segment in ELFFile(file).iter_segments("PT_LOAD")
            if segment["p_flags"] & P_FLAGS.PF_X
        ]


@dataclass(frozen=True)
class LoadedModule:
    binary: Path
    start: int

    @cached_property
    def text(self) -> range:
        sections = subprocess.check_output(["objdump", "-h", "-j", ".text", self.binary], text=True)
        return range(self.start, self.start + int(sections.partition(" .text ")[2].split()[0], 16))

    def functions(self, patterns: Iterable[str]) -> list[Function]:
        """The functions with these names, at the addresses that they have in the guest."""
        return [
            Function(
                function.name,
                function.section,
                [Instruction(self.text.start + i.address, i.text) for i in function.instructions],
            )
            for function in disassemble(self.binary)
            if function.section == ".text" and any(fnmatch(function.name, p) for p in patterns)
        ]


@dataclass
class Symbols:
    vmlinux: Path | None
    modules: dict[str, LoadedModule] = field(default_factory=dict)
    mapped: set[MappedCode] = field(default_factory=set)
    firmware: Path | None = None

    def describe(self, addresses: Iterable[int]) -> dict[int, str]:
        """Such as "save_key (holder.c:12)", or the bare address of code that we did not build."""
        names = {address: f"{address:#x}" for address in addresses}
        binaries = (
            [(self.vmlinux, KERNEL_TEXT, "")] if self.vmlinux and self.vmlinux.exists() else []
        )
        if self.firmware:
            binaries += [(self.firmware, extent, "") for extent in loaded_code(self.firmware)]
        binaries += [(module.binary, module.text, ".text") for module in self.modules.values()]
        for binary, extent, section in binaries:
            if inside := [address for address in names if address in extent]:
                base = extent.start if section else 0
                lines = source_lines(binary, [address - base for address in inside], section)
                names |= dict(zip(inside, lines, strict=True))
        for address in names:
            # Different programs may have had their code at one address.
            places = {_in_program(code, address) for code in self.mapped if address in code.extent}
            names[address] = " or ".join(sorted(places)) or names[address]
        return names

    def identify(self, address: int) -> tuple[str, int]:
        """The same for one instruction in every boot, wherever its module was loaded."""
        for name, module in self.modules.items():
            if address in module.text:
                return name, address - module.text.start
        return "", address
