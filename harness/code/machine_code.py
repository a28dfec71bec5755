# SPDX-License-Identifier: MIT
"""The functions of an ELF file, and the x86-64 instructions in them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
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
                for first, end in pairwise(sorted({start, *names[index], start + len(code)})):
                    yield Function(
                        names[index].get(first, section.name),
                        section.name,
                        first,
                        code[first - start : end - start],
                        elf["e_machine"] == "EM_X86_64",
                    )
