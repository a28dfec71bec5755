# SPDX-License-Identifier: MIT
"""The functions of an ELF file, and the x86-64 instructions in them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableSection
from iced_x86 import Decoder, Instruction


@dataclass(frozen=True)
class Function:
    """The code from one symbol to the next. In a module, addresses count from its section."""

    name: str
    section: str
    address: int
    code: bytes = field(repr=False)
    is_x86: bool
    relocations: Mapping[int, str] = field(repr=False)
    """In a module, the symbol that each place in the section will refer to."""

    @cached_property
    def instructions(self) -> list[Instruction]:
        return list(Decoder(64, self.code, ip=self.address)) if self.is_x86 else []


def functions_in(binary: Path) -> Iterator[Function]:
    with binary.open("rb") as file:
        elf, names = ELFFile(file), defaultdict[int | str, dict[int, str]](dict)
        table = elf.get_section_by_name(".symtab")
        assert isinstance(table, SymbolTableSection)
        # Where a label and a function begin together, the function's name comes last and stays.
        for kind in ("STT_NOTYPE", "STT_FUNC"):
            for symbol in table.iter_symbols():
                if symbol["st_info"]["type"] == kind:
                    names[symbol["st_shndx"]][symbol["st_value"]] = symbol.name
        for index, section in enumerate(elf.iter_sections()):
            if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR:
                start, code = section["sh_addr"], section.data()
                relocations = _relocations(elf, section.name, table)
                for first, end in pairwise(sorted({start, *names[index], start + len(code)})):
                    yield Function(
                        names[index].get(first, section.name),
                        section.name,
                        first,
                        code[first - start : end - start],
                        elf["e_machine"] == "EM_X86_64",
                        relocations,
                    )


def _relocations(elf: ELFFile, section: str, table: SymbolTableSection) -> dict[int, str]:
    listed = elf.get_section_by_name(f".rela{section}")
    if elf["e_type"] != "ET_REL" or not isinstance(listed, RelocationSection):
        return {}
    entries = listed.iter_relocations()
    return {each["r_offset"]: table.get_symbol(each["r_info_sym"]).name for each in entries}
