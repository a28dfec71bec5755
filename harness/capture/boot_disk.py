# SPDX-License-Identifier: MIT
"""The hardware image: a disk that boots, by BIOS or UEFI, the targets or the capture system."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.harness.build.initramfs import ARCHIVE, build_part
from keytrace.harness.build.kernel import Kernel, build_kernel
from keytrace.harness.build.processes import run_build_step
from keytrace.harness.build.tools import Tool, require
from keytrace.targets.sdk import Module, Target
from keytrace.targets.sdk.parts import (
    BUSYBOX,
    DECAY_FILL,
    GUEST,
    KEY_ENTRY,
    SUPPORT,
    Part,
    ShellScript,
)
from keytrace.targets.support.lime import (
    BALLAST,
    CANARIES,
    CAPTURE,
    SMALL_BOOT,
    lime_module,
    sparing_capture_ram,
)

DISK_NAME = "usb.img"
MIB = 2**20
SECTOR = 512
PARTITION_START = MIB
SPARE_MIB = 32

BIOS_LOADER = Tool("syslinux-common", "/usr/lib/syslinux/mbr/mbr.bin", "boot from a BIOS")
UEFI_LOADER = Tool("systemd-boot-efi", "/usr/lib/systemd/boot/efi/systemd-bootx64.efi", "boot")
TOOLS = (
    BIOS_LOADER,
    UEFI_LOADER,
    Tool("syslinux", "syslinux", "boot from a BIOS"),
    Tool("mtools", "mformat", "make the filesystem"),
    Tool("fdisk", "/sbin/sfdisk", "partition the disk"),
)

INIT = ShellScript(GUEST / "lab-init.sh", "init")
# A kernel that placed itself at random could land on the key that the capture is for.
KERNEL_ARGUMENTS = ("console=ttyS0,115200", "console=tty0", "quiet", "rootfstype=ramfs", "nokaslr")
ENTRIES = {
    "target": (*sparing_capture_ram(low_mib=64), "mem_sleep_default=deep"),
    "capture": SMALL_BOOT,
}


def build_hardware_image(
    targets: Sequence[Target], out: Path, source: Path | None = None, config: Path | None = None
) -> Kernel:
    """Fill a new folder with the disk image, and with its files for other boot loaders."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise KeytraceError(f"{out} exists, and nothing is overwritten. Name a new folder.")
    require(TOOLS)
    capture: list[Part] = [BUSYBOX, INIT, lime_module(), CAPTURE]
    contents = {
        "target": [*capture, KEY_ENTRY, BALLAST, CANARIES, DECAY_FILL, *_parts_of(targets)],
        "capture": capture,
    }
    if config and not (config.is_file() and b"\nCONFIG_" in b"\n" + config.read_bytes()):
        raise KeytraceError(f"{config} is not a kernel config, such as a build's .config.")
    names = ["hardware.config", "own.config"] if config else ["hardware.config"]
    overrides = [SUPPORT / "kernel" / name for name in names]
    overrides += [target.kernel_config for target in targets if target.kernel_config]
    kernel = build_kernel(source, overrides, config)

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        draft = Path(scratch, "draft").absolute()
        files = draft / "files"
        files.mkdir(parents=True)
        shutil.copy(kernel.image, files / "vmlinuz")
        for entry, parts in contents.items():
            archives = (build_part(kernel, part) / ARCHIVE for part in dict.fromkeys(parts))
            (files / f"{entry}.img").write_bytes(b"".join(map(Path.read_bytes, archives)))
        _add_loaders(files)
        _make_disk(files, draft / DISK_NAME)
        draft.rename(out)
    return kernel


def _parts_of(targets: Iterable[Target]) -> list[Part]:
    parts = list(dict.fromkeys(part for target in targets for part in target.parts))
    names = [part.name for part in parts if isinstance(part, Module)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise KeytraceError(
            f"two of these targets are builds of the {twice[0]} module. Give each its own image."
        )
    return parts


def _add_loaders(files: Path) -> None:
    """Neither loader has a timeout: booting the wrong entry would overwrite the evidence."""
    syslinux = ["SERIAL 0 115200", "PROMPT 1", f"SAY Type {' or '.join(ENTRIES)}."]
    texts = {"loader/loader.conf": "timeout menu-force\ndefault capture.conf\nauto-firmware no\n"}
    for entry, own in ENTRIES.items():
        arguments = " ".join([*KERNEL_ARGUMENTS, *own, f"keytrace={entry}"])
        syslinux.append(f"LABEL {entry}\n LINUX vmlinuz\n INITRD {entry}.img\n APPEND {arguments}")
        texts[f"loader/entries/{entry}.conf"] = (
            f"title {entry}\nsort-key {entry}\n"
            f"linux /vmlinuz\ninitrd /{entry}.img\noptions {arguments}\n"
        )
    texts["syslinux.cfg"] = "\n".join([*syslinux, "DEFAULT capture", ""])

    (files / "loader/entries").mkdir(parents=True)
    (files / "EFI/BOOT").mkdir(parents=True)
    shutil.copy(UEFI_LOADER.name, files / "EFI/BOOT/BOOTX64.EFI")
    for name, text in texts.items():
        (files / name).write_text(text)


def _make_disk(files: Path, disk: Path) -> None:
    size = (sum(path.stat().st_size for path in files.rglob("*")) // MIB + SPARE_MIB) * MIB
    with disk.open("xb") as image:
        image.write(Path(BIOS_LOADER.name).read_bytes())
        image.truncate(PARTITION_START + size)

    first, partition = PARTITION_START // SECTOR, ("-i", f"{disk.name}@@{PARTITION_START}")
    geometry = ("-T", str(size // SECTOR), "-H", str(first), "-h", "64", "-s", "32")
    names = (f"{files.name}/{path.name}" for path in sorted(files.iterdir()))
    # Type e is FAT16, which a desktop mounts by itself and UEFI boots from a removable disk.
    table = f"echo {first},,e,* | /sbin/sfdisk --quiet --no-tell-kernel {disk.name}"
    for step in (
        ("sh", "-fc", table),
        ("mformat", *partition, *geometry, "-v", "KEYTRACE", "::"),
        ("mcopy", *partition, "-s", *names, "::"),
        ("syslinux", "--offset", str(PARTITION_START), "--install", disk.name),
    ):
        run_build_step("make the boot disk", *step, cwd=disk.parent)
