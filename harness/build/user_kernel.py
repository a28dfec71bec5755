# SPDX-License-Identifier: MIT
"""A kernel that the user supplies: a .deb, an unpacked one, a build tree or a bare image."""

import gzip
import logging
import lzma
import re
import shutil
import struct
from collections.abc import Callable, Iterable
from pathlib import Path

import cramjam

from keytrace.errors import KeytraceError
from keytrace.harness.build.cache import cached
from keytrace.harness.build.kernel import Kernel
from keytrace.harness.build.processes import run_build_step

log = logging.getLogger(__name__)

DISK_DRIVERS = ("virtio_pci", "virtio_blk")
DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".ko": bytes,
    ".gz": gzip.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda packed: bytes(cramjam.zstd.decompress(packed)),
}
# From Documentation/arch/x86/boot.rst: the magic, and where the version string starts less 0x200.
SETUP_HEADER, SETUP_HEADER_OFFSET = struct.Struct("<4s8xH"), 0x202


def drivers_of(kernel: Kernel, names: Iterable[str]) -> dict[str, bytes]:
    """The modules to load for these and for the disks, each after those that it depends on."""
    if not kernel.module_folder:
        return {}
    on_disk = {
        _module_name(path.name): path
        for path in kernel.module_folder.rglob("*.ko*")
        if path.suffix in DECOMPRESSORS
    }
    listing = kernel.module_folder / "modules.builtin"
    built_in = set(map(_module_name, listing.read_text().split() if listing.exists() else ()))
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in built_in or name in ordered:
            return
        if name not in on_disk:
            log.warning("Linux %s has no %s, built in or as a module", kernel.release, name)
            return
        module = DECOMPRESSORS[on_disk[name].suffix](on_disk[name].read_bytes())
        depends = re.search(rb"depends=([\w,-]*)\0", module)
        for other in filter(None, depends[1].decode().split(",") if depends else ()):
            add(_module_name(other))
        ordered[name] = module

    for name in (*DISK_DRIVERS, *names):
        add(_module_name(name))
    return ordered


def open_kernel(path: Path) -> Kernel:
    if not path.exists():
        raise KeytraceError(f"the kernel {path} does not exist.")
    folder = _unpacked(path.resolve()) if path.suffix == ".deb" else path.resolve()
    if folder.is_file():
        return _kernel(folder, folder, None)
    if (built := folder / "arch/x86/boot/bzImage").exists():
        return _kernel(folder, built, folder)

    images = sorted(folder.glob("boot/vmlinuz-*"))
    if len(images) != 1:
        raise KeytraceError(
            f"{path} holds {len(images)} kernels, and must hold one: arch/x86/boot/bzImage in a "
            "build tree, or boot/vmlinuz-* in a package that is not just a metapackage."
        )
    places = (folder / lib / "modules" / _release(images[0]) for lib in ("lib", "usr/lib"))
    return _kernel(folder, images[0], next(filter(Path.is_dir, places), None))


def _kernel(folder: Path, image: Path, module_folder: Path | None) -> Kernel:
    """A build tree has a vmlinux, and so has a folder with the -dbg package unpacked into it."""
    release = _release(image)
    packaged = folder / f"usr/lib/debug/boot/vmlinux-{release}"
    vmlinux = packaged if packaged.exists() else folder / "vmlinux"
    return Kernel(folder, release, image, vmlinux, module_folder=module_folder)


def _unpacked(package: Path) -> Path:
    def unpack(output: Path, scratch: Path) -> None:
        if not shutil.which("dpkg-deb"):
            raise KeytraceError(f"unpacking {package} needs dpkg-deb. Install dpkg.")
        run_build_step(f"unpack {package}", "dpkg-deb", "-x", package, output / "root", cwd=scratch)

    return cached("package", [package], unpack) / "root"


def _release(image: Path) -> str:
    with image.open("rb") as file:
        setup = file.read(2**17).ljust(2**17, b"\0")
    magic, version = SETUP_HEADER.unpack_from(setup, SETUP_HEADER_OFFSET)
    release = re.match(rb"[!-~]+", setup[version + 0x200 :])
    if magic != b"HdrS" or not release:
        raise KeytraceError(f"{image} is not a bootable x86 Linux image (bzImage) or a .deb.")
    return release[0].decode()


def _module_name(path: str) -> str:
    return Path(path).name.partition(".")[0].replace("-", "_")
