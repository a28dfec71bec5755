# SPDX-License-Identifier: MIT
"""The paper's Table 1: disk throughput under the hypervisor, beside the same machine without it."""

import asyncio
import time
from dataclasses import replace

from keytrace.harness.build.firmware import build_target
from keytrace.harness.machine.guest import Guest, boot
from keytrace.harness.machine.qemu import Hardware
from keytrace.targets.sdk.platforms import boot_linux
from keytrace.targets.trevisor.manifest import DISK, PLATFORM, TARGET, TrevisorTrial

MIB, TRIES = 64, 5
BARE = replace(PLATFORM, boot=boot_linux, hypervisor=None, key_prompt=None)


async def report(name: str, guest: Guest, device: str) -> None:
    speeds = []
    for ends in (
        f"if=/dev/zero of={device} oflag=direct",
        f"if={device} of=/dev/null iflag=direct",
    ):
        times = []
        for _ in range(TRIES):
            started = time.monotonic()
            await guest.run(f"dd {ends} bs=1M count={MIB}")
            times.append(time.monotonic() - started)
        speeds.append(f"{MIB * 2**20 / min(times) / 1e6:.0f}")
    print(f"| {name} | {' | '.join(speeds)} |")


async def measure() -> None:
    system = build_target(
        replace(TARGET, drivers=(*TARGET.drivers, "dm-crypt", "aesni-intel")), None
    )
    trial = TrevisorTrial(None)
    arguments = (*trial.boot_arguments, "intel_iommu=off")
    hardware = Hardware(memory_mib=TARGET.memory_mib, kernel_arguments=arguments)
    print("| MB/s | Write | Read |\n|---|--:|--:|")
    for platform in (BARE, PLATFORM):
        async with boot(system, hardware.on(platform), [MIB * 2**20]) as guest:
            await trial.enter_again(guest)
            await trial.start(guest)
            await report("`trevisor`" if platform.hypervisor else "No encryption", guest, DISK)
            if not platform.hypervisor:
                stock = replace(trial.volume, name="stock")
                await guest.run(stock.open_command(DISK, "cbc-aes-aesni", stock.key.hex()))
                await report("dm-crypt with AES-NI", guest, stock.path)


if __name__ == "__main__":
    asyncio.run(measure())
