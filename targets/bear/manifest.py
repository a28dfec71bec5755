# SPDX-License-Identifier: MIT
"""Bear: a microkernel in on-chip SRAM, whose processes are only ever ciphertext in DRAM."""

from functools import partial
from pathlib import Path

from keytrace.targets.bear.trial import BearTrial
from keytrace.targets.sdk import Fault, Firmware, Platform, Region, Target

FOLDER = Path(__file__).parent

CUBIEBOARD = Platform(
    "cubieboard",
    "qemu-system-arm",
    (
        *("-machine", "cubieboard", "-serial", "chardev:agent"),
        # An instruction takes a nanosecond whatever the host does, and a spare clock counts them.
        *("-icount", "shift=0", "-global", "allwinner-A10-timer.clk2-freq=1000000000"),
    ),
    {"tcg": "cortex-a8"},
    lambda size: [Region("SRAM", 0, 48 * 1024, on_chip=True), Region("DRAM", 0x40000000, size)],
    boot=lambda files: ("-kernel", str(files.firmware)),
    attach_disk=lambda position, file: (),
    store_canary=lambda canary: f"canary {canary.hex()}",
    runs_linux=False,
    tools=("arm",),
    cpus=1,
    # With the board's other size, 1 GiB, QEMU 7.2 tells the watcher that SRAM is where DRAM is.
    memory_mib=512,
)

FIRMWARE = Firmware(
    "bear",
    "arm-none-eabi-gcc",
    (
        *("-mcpu=cortex-a8", "-marm", "-mfpu=vfpv3-d16", "-mfloat-abi=hard"),
        # Without an MMU, an unaligned access faults. There is no library to call.
        *("-mno-unaligned-access", "-fno-math-errno", "-fno-tree-loop-distribute-patterns"),
        # Scheduling early makes AES spill its registers.
        "-fno-schedule-insns",
    ),
    (FOLDER / "kernel", FOLDER / "programs"),
    FOLDER / "kernel/bear.lds.S",
)

EVERYWHERE = ["*/ram", "*/stores"]
FAULTS = (
    Fault(FOLDER / "faults/unprotected.patch", EVERYWHERE, partial(BearTrial, encrypted=())),
    Fault(
        FOLDER / "faults/plain-stack.patch",
        EVERYWHERE,
        partial(BearTrial, encrypted=("code", "heap"), points=1024),
    ),
)

TARGET = Target(
    "bear",
    "full memory encryption on ARM, from on-chip SRAM",
    (FIRMWARE,),
    BearTrial,
    faults=FAULTS,
    platform=CUBIEBOARD,
    states=("normal",),
)
