# SPDX-License-Identifier: MIT
"""Has Linux halt, power off or reboot, and holds the machine after its last instruction."""

import asyncio

from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.registers import every_cpu_has_stopped
from keytrace.targets.sdk import Trial

# Each command, and QEMU's name for its effect. A halt is nothing that QEMU announces.
STOP_REASONS = {"poweroff": "guest-shutdown", "reboot": "guest-reset", "halt": None}
LAST_WORDS = b"reboot: System halted"
POLL_SECONDS = 0.02


async def shut_down(guest: Guest, command: str) -> None:
    """RAM and the registers stay as the guest left them, since QEMU does not reset it."""
    qemu, reason = guest.vm.qemu, STOP_REASONS[command]
    qemu.expected_stop = reason
    stopped = qemu.event("STOP", len(qemu.events)) if reason else _halted(guest)
    # The guest's init is the agent, which knows nothing of shutting down.
    await guest.agent.run_until(f"{command} -f", stopped, "shut down")
    if reason:
        await qemu.confirm_status("shutdown")


async def boot_again(guest: Guest, trial: Trial) -> None:
    await guest.boot()
    await trial.unlock(guest)


async def _halted(guest: Guest) -> None:
    await guest.vm.console.expect(LAST_WORDS, guest.vm.console.position)
    while True:
        async with guest.vm.paused():
            if await every_cpu_has_stopped(guest.vm.qemu):
                return
        await asyncio.sleep(POLL_SECONDS)
