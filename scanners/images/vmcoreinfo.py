# SPDX-License-Identifier: MIT
"""Finds the kernel in physical memory by its VMCOREINFO, which gives KASLR's offsets.

Linux writes that text at boot, at the start of a page (kernel/vmcore_info.c).
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from drgn import Architecture, FaultError, Platform, Program

from keytrace.errors import KeytraceError
from keytrace.scanners.images.physical import PAGE_SIZE, PhysicalMemory, Unreadable

KERNEL_MAP = 0xFFFFFFFF80000000
_PHYSICAL_LIMIT = 1 << 52
# In struct new_utsname, after the system's name and the host's.
_RELEASE_OFFSET = 2 * 65


@dataclass(frozen=True)
class Vmcoreinfo:
    text: str

    def get(self, name: str) -> str:
        line = re.search(rf"^{re.escape(name)}=(.*)$", self.text, re.MULTILINE)
        return line[1] if line else ""

    def number(self, name: str) -> int:
        return int(self.get(f"NUMBER({name})") or 0)

    def program(self, read: Callable[[int, int], bytes]) -> Program:
        """drgn over this physical memory, as yet without debug information."""

        def read_segment(address: int, size: int, offset: int, physical: bool) -> bytes:
            try:
                return read(address, size)
            except Unreadable:
                raise FaultError("not in the image", address) from None

        program = Program(Platform(Architecture.X86_64))
        program.add_memory_segment(0, _PHYSICAL_LIMIT, read_segment, physical=True)
        program.set_linux_kernel_custom(self.text, False)
        return program


def vmcoreinfos_in(memory: PhysicalMemory) -> list[Vmcoreinfo]:
    """Each different one, in the order of their addresses."""
    pages = (memory.read(at, PAGE_SIZE) for at in memory.pages_starting_with(b"OSRELEAS"))
    texts = dict.fromkeys(page.partition(b"\0")[0].decode("ascii", "replace") for page in pages)
    return list(map(Vmcoreinfo, texts))


def find_vmcoreinfo(memory: PhysicalMemory) -> Vmcoreinfo:
    """A cached dump or a virtual machine holds such pages too, but theirs lead nowhere."""
    kernels = [info for info in vmcoreinfos_in(memory) if _leads_to_its_kernel(info, memory)]
    if not kernels:
        raise KeytraceError(
            "no x86-64 Linux kernel was found in the image. It must hold all of RAM at its "
            "physical addresses, from a kernel with VMCOREINFO (CONFIG_PROC_KCORE or kdump)."
        )
    if len(kernels) > 1:
        raise KeytraceError(
            f"the image holds the kernels of {len(kernels)} boots, and nothing tells which ran."
        )
    return kernels[0]


def _leads_to_its_kernel(info: Vmcoreinfo, memory: PhysicalMemory) -> bool:
    try:
        names = int(info.get("SYMBOL(init_uts_ns)"), 16)
        # Before Linux 5.11 a reference count came first, and VMCOREINFO did not say so.
        names += int(info.get("OFFSET(uts_namespace.name)") or 4)
        release = info.get("OSRELEASE").encode() + b"\0"
        found: bytes = info.program(memory.read).read(names + _RELEASE_OFFSET, len(release))
        return found == release
    except Exception:  # noqa: BLE001
        # drgn rejects an incomplete VMCOREINFO with a bare Exception.
        return False
