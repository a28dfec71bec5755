# SPDX-License-Identifier: MIT
"""Names the code that a guest runs, from the kernel, modules and firmware that we built."""

import re
import subprocess
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from keytrace.harness.code.machine_code import Function, functions_in
from keytrace.harness.code.mapped_code import MappedCode

KERNEL_TEXT = range(0xFFFFFFFF80000000, 0xFFFFFFFFA0000000)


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
    def functions(self) -> list[Function]:
        """At the addresses that they have in the guest."""
        in_text = (each for each in functions_in(self.binary) if each.section == ".text")
        return [replace(each, address=self.start + each.address) for each in in_text]

    @cached_property
    def text(self) -> range:
        return range(self.start, self.start + sum(len(each.code) for each in self.functions))


@dataclass
class Symbols:
    vmlinux: Path | None
    modules: dict[str, LoadedModule] = field(default_factory=dict)
    mapped: set[MappedCode] = field(default_factory=set)
    firmware: Path | None = None

    @property
    def functions(self) -> list[Function]:
        """Those of the target's own code."""
        firmware = functions_in(self.firmware) if self.firmware else ()
        return [*firmware, *(each for module in self.modules.values() for each in module.functions)]

    def describe(self, addresses: Iterable[int]) -> dict[int, str]:
        """Such as "save_key (holder.c:12)", or the bare address of code that we did not build."""
        names = {address: f"{address:#x}" for address in addresses}
        binaries = [(self.vmlinux, KERNEL_TEXT, "")] if self.vmlinux else []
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
