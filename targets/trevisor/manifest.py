# SPDX-License-Identifier: MIT
"""TreVisor: a hypervisor holds the key in DR0-3, and encrypts a disk under Debian's own Linux."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from keytrace.targets.sdk import PC, Fault, Firmware, KeyCode, Machine, Target
from keytrace.targets.sdk.key_entry import (
    DMA_WRITE_LEAKS,
    ROOT_LEAKS,
    check_value,
    in_debug_registers,
)
from keytrace.targets.sdk.parts import CPUKEY, FREESTANDING
from keytrace.targets.sdk.platforms import BootFiles, Hypervisor, drive
from keytrace.targets.sdk.volumes import VOLUME_TOOLS, DiskTrial, Mode, Volume, aes_key, suits_xts

FOLDER = Path(__file__).parent
LOW_MEMORY, IMAGE = range(0x30000, 0x40000), range(0x200000, 0x400000)  # as in layout.h
DISK = "/dev/sda"
AWAIT_DISK = f"""
[ -d /sys/bus/pci/drivers/ahci ] || {{ echo this kernel has no AHCI driver; exit 1; }}
until [ -b {DISK} ]; do usleep 10000; done
"""
# These two would be a third of all the stores in a boot.
QUICK_BOOT = "cryptomgr.notests initcall_blacklist=jent_mod_init"
CIPHERS = ("128_cbc", "192_cbc", "256_cbc", "128_xts")
FROM_TRESOR = ("aes-cbc.S", "aes-xts.S", "debug-registers.S", "source.c", "stage.S")
THEIR_HEADERS = ("aes-macros.h", "cpukey-uapi.h", "stage.h", "transit.h")

FIRMWARE = Firmware(
    "trevisor",
    "gcc",
    (
        *("-fno-pic", "-no-pie", "-fno-stack-protector", "-fcf-protection=none"),
        *("-fno-strict-aliasing", "-mno-red-zone", "-mxsave", "-I."),
        # A staged key stays in vector registers from one call to the next.
        "-mgeneral-regs-only",
        "-Wl,--build-id=none,--no-warn-rwx-segments,-z,noexecstack",
    ),
    (FOLDER, FREESTANDING, *(CPUKEY / name for name in (*FROM_TRESOR, *THEIR_HEADERS))),
    FOLDER / "trevisor.lds.S",
)


def boot_under_hypervisor(files: BootFiles) -> Sequence[str]:
    modules = f"{files.kernel},{files.initramfs}"
    arguments = f"{files.kernel_arguments} nokaslr {QUICK_BOOT}"
    return "-kernel", str(files.firmware), "-initrd", modules, "-append", arguments


def attach_disk(position: int, file: Path) -> Sequence[str]:
    """Swap stays in the clear, where a scan can see what Linux puts there."""
    # Unless told otherwise, a virtio device ignores the IOMMU.
    swap = "virtio-blk-pci,disable-legacy=on,iommu_platform=on"
    device = "ide-hd,bus=sata.0" if position else swap
    return *drive(file, f"if=none,id=disk{position}"), "-device", f"{device},drive=disk{position}"


PLATFORM = replace(
    PC,
    name="q35 with AMD-V and VT-d",
    options=(
        *("-device", "intel-iommu,intremap=off", "-device", "ich9-ahci,id=sata"),
        *("-machine", "vmport=off", *PC.options),
    ),
    # The hypervisor intercepts the APIC's page, and not its MSRs. With ERMS, Linux would copy
    # memory in a way that QEMU emulates byte by byte.
    cpu_models={"tcg": f"{PC.cpu_models['tcg']},x2apic=off,erms=off"},
    boot=boot_under_hypervisor,
    attach_disk=attach_disk,
    disk_device=lambda position: (
        f"/dev/sd{chr(ord('a') + position - 1)}" if position else "/dev/vda"
    ),
    key_prompt=b"trevisor: waiting for the key",
    debian_kernel="6.12-cloud-amd64",
    hypervisor=Hypervisor(
        memory=(LOW_MEMORY, IMAGE),
        exit_handler="handle_exit",
        spare_page=IMAGE.stop - 4096,
    ),
)


class TrevisorTrial(DiskTrial):
    def __init__(self, key: bytes | None, mode: Mode = "cbc", size: int = 32) -> None:
        """`size` is that of a fresh key. One that XTS cannot take gets CBC."""
        key = aes_key(key or os.urandom(size))
        mode = mode if suits_xts(key) else "cbc"
        self.volume = Volume("volume", key, mode)
        super().__init__([self.volume])
        self.boot_arguments = (
            f"trevisor_key={len(key):02x}{check_value(key).hex()}",
            *(["trevisor_mode=xts"] if mode == "xts" else []),
        )
        # The boot loader chooses one cipher, and the key comes only through the channel. A sector
        # is never continued and has no odd block, which leaves two steps of XTS idle.
        cipher = "128_xts" if mode == "xts" else f"{8 * len(key)}_cbc"
        idle = (f"*_aes{name}_*" for name in CIPHERS if name != cipher or mode == "xts")
        used = [f"cpukey_aes{cipher}_{direction}" for direction in ("encrypt", "decrypt")]
        self.key_code = KeyCode(used, idle=["*_stage_memory", *idle])

    async def start(self, machine: Machine) -> None:
        await machine.run(AWAIT_DISK, shown_as=f"wait for {DISK}")
        await machine.run(f"mkdir -p /dev/mapper && ln -s {DISK} {self.volume.path}")

    async def enter_again(self, machine: Machine) -> None:
        await machine.keys.give(self.volume.key)

    unlock = enter_again

    def key_registers(self) -> Mapping[str, int]:
        return in_debug_registers(self.volume.key)


TARGET = Target(
    "trevisor",
    "AES with the key in the debug registers, in a hypervisor below Linux",
    (FIRMWARE, *VOLUME_TOOLS),
    TrevisorTrial,
    faults=(
        Fault(FOLDER / "faults/no-intercept.patch", ROOT_LEAKS),
        Fault(FOLDER / "faults/no-iommu.patch", DMA_WRITE_LEAKS),
    ),
    drivers=("ahci", "sd_mod"),
    memory_mib=192,
    platform=PLATFORM,
    states=("normal", "swap", "s3", "s4", "shutdown", "root", "debug", "dma-read", "dma-write"),
    trial_in={
        "swap": partial(TrevisorTrial, size=16),
        "s3": partial(TrevisorTrial, size=24),
        "s4": partial(TrevisorTrial, mode="xts"),
    },
)
