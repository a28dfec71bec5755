# SPDX-License-Identifier: MIT
"""Bear: a microkernel in on-chip SRAM, whose processes are only ever ciphertext in DRAM."""

from pathlib import Path

from keytrace.targets.bear.trial import BearTrial
from keytrace.targets.parts import Firmware
from keytrace.targets.platforms import Platform, Region
from keytrace.targets.target import Target

FOLDER = Path(__file__).parent

CUBIEBOARD = Platform(
    "cubieboard",
    "qemu-system-arm",
    # An instruction takes a nanosecond, so the guest's clock counts them, whatever the host does.
    ("-machine", "cubieboard", "-icount", "shift=0", "-serial", "chardev:agent"),
    {"tcg": "cortex-a8"},
    lambda size: [Region("SRAM", 0, 48 * 1024, on_chip=True), Region("DRAM", 0x40000000, size)],
    boot=lambda files: ("-kernel", str(files.firmware)),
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

TARGET = Target(
    "bear",
    "full memory encryption on ARM, from on-chip SRAM",
    (FIRMWARE,),
    BearTrial,
    platform=CUBIEBOARD,
    states=("normal",),
)
