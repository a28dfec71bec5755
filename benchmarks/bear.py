# SPDX-License-Identifier: MIT
"""Tables 1 to 3 of Henson and Taylor's paper on Bear, in instructions beside its cycles.

The guest's clock advances by one for each instruction, so the host has no effect on the counts.
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from keytrace.harness.machine.guest import boot
from keytrace.harness.machine.qemu import Hardware
from keytrace.scenarios.run.building import Settings, Workshop
from keytrace.targets import find_target
from keytrace.targets.bear.reference import (
    BUTTERFLIES,
    FILL,
    MOST_POINTS,
    REVERSE_BITS,
    Fft,
    Worker,
)
from keytrace.targets.bear.shell import EVERY_SEGMENT, Segment, Shell, program_code

# The paper's average cycles.
DECRYPTION = {
    0: 8096,
    16: 9152,
    32: 9664,
    64: 10496,
    128: 11712,
    256: 14208,
    512: 19776,
    1024: 30080,
    2048: 50688,
    4096: 91776,
    8192: 181632,
    16384: 355584,
    32768: 702720,
    65536: 1397184,
    131072: 2785792,
}
SWITCH: dict[str, tuple[Collection[Segment], int]] = {
    "Unprotected": ((), 16064),
    "PCB-stack": (("context",), 47296),
    "Code": (("code",), 23800),
    "PCB-stack and code": (("context", "code"), 54976),
}
FFT = {
    "Unprotected": 17269347514,
    "Bit reversal only": 20438649003,
    "Fully protected": 37197691328,
}
# As in the paper.
CODE_SIZE, SWITCHES = 672, 1000


@asynccontextmanager
async def bear(
    name: str = "bear", encrypted: Collection[Segment] = EVERY_SEGMENT
) -> AsyncIterator[Shell]:
    target = find_target(name)
    system = Workshop([target], Settings()).build(target)
    async with boot(system, Hardware().on(target.platform)) as guest:
        shell = Shell(guest, os.urandom(16), encrypted)
        await shell.enter_key()
        yield shell


async def switch_cost(dynamic: Collection[Segment]) -> int:
    async with bear() as shell:
        code = program_code(shell.machine.vm.firmware, "worker")
        for worker in (Worker(), Worker()):
            image = (worker.constant + code).ljust(CODE_SIZE, b"\0")
            process = await shell.spawn(image, worker.context_size, worker.heap_size, dynamic)
            await shell.wake(process, 2**32 - 1)
        switches = (await shell.repeat(SWITCHES + 1)).switches
    return round(switches.instructions / switches.number)


async def fft_costs(name: str, encrypted: Collection[Segment]) -> list[int]:
    """Of the bit reversal, and of the butterflies."""
    async with bear(name, encrypted) as shell:
        fft, costs = Fft(), []
        image = fft.constant + program_code(shell.machine.vm.firmware, "fft")
        process = await shell.spawn(image, fft.context_size, fft.heap_size)
        for phase in (FILL, REVERSE_BITS, BUTTERFLIES):
            await shell.wake(process, MOST_POINTS | phase)
            costs.append((await shell.finish()).accounts[process.number].instructions)
        if not fft.is_transformed(await shell.read(process, "heap"), MOST_POINTS):
            sys.exit(f"the FFT of {name} differs from NumPy's")
    return costs[1:]


def print_overheads(title: str, ours: dict[str, int], papers: dict[str, int]) -> None:
    print(f"\n{title}")
    print(f"{'':19}{'instructions':>15}{'added':>15}{'':8}{'paper, cycles':>15}{'added':>15}")
    for name in ours:
        pairs = ((counts[name], counts["Unprotected"]) for counts in (ours, papers))
        columns = (f"{count:15,}{count - base:15,}{count / base:7.1f}x" for count, base in pairs)
        print(f"{name:19}{''.join(columns)}")


async def main() -> None:
    print("Table 1: decrypting a chunk of DRAM")
    print(f"{'bytes':>8}{'instructions':>14}{'per bit':>9}{'paper, cycles':>17}{'per bit':>9}")
    async with bear() as shell:
        for size, cycles in DECRYPTION.items():
            count = await shell.time_decryption(size)
            ours, theirs = (f"{each / size / 8:.2f}" if size else "-" for each in (count, cycles))
            print(f"{size:8,}{count:14,}{ours:>9}{cycles:17,}{theirs:>9}")

    print_overheads(
        f"Table 2: a context switch, mean of {SWITCHES:,}",
        {name: await switch_cost(dynamic) for name, (dynamic, _) in SWITCH.items()},
        {name: cycles for name, (_, cycles) in SWITCH.items()},
    )

    plain = await fft_costs("bear+unprotected", ())
    protected = await fft_costs("bear", EVERY_SEGMENT)
    totals = sum(plain), protected[0] + plain[1], sum(protected)
    print_overheads(
        "Table 3: the FFT of two 128 KB arrays", dict(zip(FFT, totals, strict=True)), FFT
    )


if __name__ == "__main__":
    asyncio.run(main())
