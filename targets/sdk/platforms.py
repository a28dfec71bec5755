# SPDX-License-Identifier: MIT
"""Describes the machine that a target runs on. Most run on `PC`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

CANARY_FILE = "/canary"


@dataclass(frozen=True)
class Region:
    """Memory, by physical address. No secret may be in it unless it is on the chip."""

    name: str
    start: int
    size: int
    on_chip: bool = False

    @property
    def end(self) -> int:
        return self.start + self.size


@dataclass(frozen=True)
class BootFiles:
    firmware: Path | None
    """The ELF file of the target's `Firmware` part."""
    kernel: Path | None
    initramfs: Path | None
    kernel_arguments: str


def boot_linux(files: BootFiles) -> Sequence[str]:
    linux = ("-kernel", str(files.kernel), "-initrd", str(files.initramfs))
    return (*linux, "-append", files.kernel_arguments)


def drive(file: Path, connection: str) -> Sequence[str]:
    return "-drive", f"file={file},format=raw,{connection},cache=unsafe,file.locking=off"


def virtio_disk(position: int, file: Path) -> Sequence[str]:
    return drive(file, "if=virtio")


def virtio_device(position: int) -> str:
    return f"/dev/vd{chr(ord('a') + position)}"


def canary_in_file(canary: bytes) -> str:
    escaped = "".join(f"\\{byte:03o}" for byte in canary)
    return f"printf '{escaped}' > {CANARY_FILE}"


@dataclass(frozen=True)
class Hypervisor:
    """Firmware that stays below Linux."""

    memory: Sequence[range]
    """What it keeps from Linux and from devices. Each part begins with code."""
    exit_handler: str
    """The function that it calls, from one place, after each exit from Linux."""
    spare_page: int
    """The address of a page of its memory that it never uses."""


@dataclass(frozen=True)
class Platform:
    name: str
    qemu: str
    """The program."""
    options: Sequence[str]
    """They connect the character devices `agent`, `console` and `channel`, or at least `agent`."""
    cpu_models: Mapping[str, str]
    """By accelerator. Without one for "kvm", the machine is always emulated."""
    regions: Callable[[int], Sequence[Region]]
    """For so many bytes of RAM. The exposed ones are that RAM, in order, with no other between."""
    boot: Callable[[BootFiles], Sequence[str]] = boot_linux
    attach_disk: Callable[[int, Path], Sequence[str]] = virtio_disk
    """The swap disk is at position 0, and the trial's disks follow."""
    disk_device: Callable[[int], str] = virtio_device
    store_canary: Callable[[bytes], str] = canary_in_file
    """The command with which the guest keeps these bytes in RAM."""
    key_prompt: bytes | None = None
    """What it prints on the console if, at boot and on waking, it waits for a key."""
    runs_linux: bool = True
    """If not, the firmware is the agent."""
    tools: Sequence[str] = ("pc",)
    """The groups in tools.txt that it needs."""
    cpus: int | None = None
    """Set if the machine has no choice, as is `memory_mib`."""
    memory_mib: int | None = None
    debian_kernel: str | None = None
    """Its Linux is Debian's own, of this flavour, unless the user gives another."""
    hypervisor: Hypervisor | None = None

    @property
    def uses_our_kernel(self) -> bool:
        return self.runs_linux and not self.debian_kernel


def _q35_regions(size: int) -> Sequence[Region]:
    """RAM that would reach into the PCI hole is split, at 2 GiB."""
    if size < 0xB0000000:
        return [Region("RAM", 0, size)]
    return [Region("RAM", 0, 2**31), Region("high RAM", 2**32, size - 2**31)]


PC = Platform(
    "q35",
    "qemu-system-x86_64",
    (
        *("-machine", "q35,smm=off,sata=off,i8042=off"),
        *("-global", "ICH9-LPC.disable_s3=0", "-global", "ICH9-LPC.disable_s4=0"),
        *("-device", "isa-serial,chardev=console", "-device", "isa-serial,chardev=agent"),
        *("-device", "isa-serial,chardev=channel,index=3"),
    ),
    # QEMU 7.2 computes 256-bit VAES wrongly, and five-level paging only slows emulation.
    {"kvm": "host", "tcg": "max,vaes=off,la57=off"},
    _q35_regions,
)
