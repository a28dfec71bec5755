# SPDX-License-Identifier: MIT
"""The kernel in one image, as drgn sees it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from drgn import ModuleFileStatus, Object, Program
from drgn.helpers.linux.pid import for_each_task

from keytrace.errors import KeytraceError
from keytrace.scanners.images.physical import PhysicalMemory
from keytrace.scanners.images.vmcoreinfo import Vmcoreinfo, find_vmcoreinfo
from keytrace.scanners.owners.names import Names
from keytrace.scanners.owners.vmlinux import check_vmlinux

Owners = Iterator[tuple[int, str]]
"""Physical addresses, each with its owner."""

# A drgn program is for one thread at a time.
_lock = threading.Lock()


@dataclass
class Kernel:
    program: Program
    info: Vmcoreinfo
    memory: PhysicalMemory
    names: Names

    @cached_property
    def tasks(self) -> list[Object]:
        return list(for_each_task(self.program, idle=True))

    def require_all_of_ram(self) -> None:
        """A flat file that leaves out the PCI hole has its later bytes at the wrong addresses."""
        if self.memory.pages < self.program["max_pfn"]:
            raise KeytraceError(
                "the image is shorter than the machine's physical memory, so its offsets may not "
                "be addresses. Capture it in a format that has them, such as LiME's or ELF."
            )

    def name(self, string: Object) -> str:
        return self.names.show(string.string_())

    def task_name(self, task: Object) -> str:
        """Such as "45 (cryptsetup)"."""
        return f"{int(task.pid)} ({self.name(task.comm)})"


class _LoadedSymbols:
    """Debug information that is loaded once, and serves each image with the same VMCOREINFO."""

    memory: PhysicalMemory

    def __init__(self, vmlinux: Path, info: Vmcoreinfo) -> None:
        self.program = info.program(lambda address, size: self.memory.read(address, size))
        self.module = self.program.main_module("kernel", create=True)
        # drgn takes the file only if its build ID is the same.
        if any(build_id := bytes.fromhex(info.get("BUILD-ID"))):
            self.module.build_id = build_id
        self.module.try_file(vmlinux)

    def fit(self) -> bool:
        """Kernels before 5.14 give no build ID, so the banner is looked for as well."""
        if self.module.debug_file_status != ModuleFileStatus.HAVE:
            return False
        banner: bytes = self.program.read(self.program.symbol("linux_banner").address, 32)
        return banner.startswith(b"Linux version ")


@lru_cache(maxsize=2)
def _load(vmlinux: Path, modified: int, info: Vmcoreinfo) -> _LoadedSymbols:
    return _LoadedSymbols(vmlinux, info)


@contextmanager
def kernel_in(memory: PhysicalMemory, vmlinux: Path, names: Names) -> Iterator[Kernel]:
    check_vmlinux(vmlinux)
    info = find_vmcoreinfo(memory)
    with _lock:
        symbols = _load(vmlinux.resolve(), vmlinux.stat().st_mtime_ns, info)
        symbols.memory = memory
        try:
            if not symbols.fit():
                release = names.show(info.get("OSRELEASE").encode())
                raise KeytraceError(
                    f"{vmlinux} is not the build of Linux {release} that ran in the image. "
                    "Name the vmlinux of that very build."
                )
            yield Kernel(symbols.program, info, memory, names)
        finally:
            # drgn's helpers keep values that they read, which the next image does not share.
            symbols.program.cache.clear()
            del symbols.memory
