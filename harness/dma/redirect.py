# SPDX-License-Identifier: MIT
"""The write test, after TRESOR-HUNT: the device makes the guest store its key registers."""

import asyncio
from pathlib import Path

from keytrace.errors import GuestError
from keytrace.harness.build.cache import cached
from keytrace.harness.build.processes import run_build_step, version_of
from keytrace.harness.dma.device import POLL_SECONDS, Device
from keytrace.harness.dma.foothold import SPARE_TEXT_SIZE, Foothold
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.registers import key_msrs
from keytrace.targets.sdk import Trial

SOURCE = Path(__file__).with_name("store-registers.S")
RECEIPT_SIZE = 8


async def store_key_registers(
    guest: Guest, trial: Trial, device: Device, foothold: Foothold
) -> bool:
    """Returns whether the device's writes arrived. The hook is put back afterwards.

    If they did, the guest has run the device's code, unless it has not come up.
    """
    bus, routine = device.bus, await asyncio.to_thread(_assemble, foothold, trial)
    text, data, hook = (
        at - foothold.base for at in (foothold.spare_text, foothold.spare_data, foothold.hook)
    )
    if await bus.peek(hook, len(foothold.original)) != foothold.original:
        raise GuestError("the code that the write test redirects is not where the symbols say")

    async def receipt() -> None:
        while not any(await bus.peek(data, RECEIPT_SIZE)):
            await asyncio.sleep(POLL_SECONDS)

    # What an earlier attempt stored would pass for the result of this one.
    await device.write(data, bytes(RECEIPT_SIZE + 8 * len(trial.key_registers())))
    await device.write(text, routine)
    await device.write(hook, foothold.redirected)
    if await bus.peek(hook, len(foothold.original)) == foothold.original:
        return False
    if guest.agent.is_free:
        await guest.vm.qemu.watch("awaiting the device's code", receipt())
    await device.write(hook, foothold.original)
    return True


def _assemble(foothold: Foothold, trial: Trial) -> bytes:
    macros = [f"msr {number:#x}" for number in key_msrs(trial)]
    macros += [f"debug_register {name[2]}" for name in trial.key_registers() if name[:2] == "DR"]
    definitions = {
        "KEY_REGISTERS": "; ".join(macros),
        "SHIFT": trial.key_bits.start,
        "BYTES": len(trial.key_bits) // 8,
        "RECEIPT": hex(foothold.spare_data),
        "START": hex(foothold.spare_text),
        "HANDLER": hex(foothold.handler),
    }
    options = [f"-D{name}={value}" for name, value in definitions.items()]

    def build(output: Path, scratch: Path) -> None:
        purpose, binary = f"assemble {SOURCE.name}", output / "routine"
        run_build_step(purpose, "gcc", *options, "-c", SOURCE, "-o", "code.o", cwd=scratch)
        extract = ("objcopy", "-O", "binary", "-j", ".text", "code.o", binary)
        run_build_step(purpose, *extract, cwd=scratch)

    folder = cached("dma-routine", [version_of("gcc"), SOURCE, *options], build)
    routine = (folder / "routine").read_bytes()
    if len(routine) > SPARE_TEXT_SIZE:
        raise GuestError("the target has more key registers than the write test has room for")
    return routine
