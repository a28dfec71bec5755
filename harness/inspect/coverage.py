# SPDX-License-Identifier: MIT
"""Shows which of a target's key-handling code has run, from what QEMU has translated.

QEMU translates a block of code when the guest first reaches it, so its log of that costs the guest
nothing and changes nothing in it. A breakpoint would make QEMU translate everything again.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatch

from iced_x86 import FlowControl, Instruction, RegisterExt

from keytrace.harness.build.initramfs import System
from keytrace.harness.code.machine_code import Function
from keytrace.harness.code.symbols import loaded_code
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.qemu import Hardware
from keytrace.harness.machine.scratch import ScratchFile
from keytrace.targets.sdk import KeyCode

MODULE_AREA = range(0xFFFFFFFFA0000000, 0xFFFFFFFFFF000000)


def logging_code(hardware: Hardware, system: System, log: ScratchFile) -> Hardware:
    areas = loaded_code(system.firmware) if system.firmware else [MODULE_AREA]
    wanted = ",".join(f"{area.start:#x}+{len(area):#x}" for area in areas)
    options = ("-d", "in_asm", "-dfilter", wanted, "-D", str(log.path))
    return replace(hardware, options=(*hardware.options, *options))


async def unreached(guest: Guest, log: ScratchFile, key_code: KeyCode) -> list[str]:
    """The places in that code that have not run, a function each. It ends the logging."""
    await guest.vm.qemu.ask_monitor("log none")
    listed = re.findall(rb"(?m)^0x([0-9a-f]+):", log.path.read_bytes())
    translated = {int(address, 16) for address in listed}
    functions = guest.symbols.functions
    places = [name for name in key_code.functions if not any(f.name == name for f in functions)]
    for function in functions:
        is_idle = any(fnmatch(function.name, pattern) for pattern in key_code.idle)
        missed = [] if is_idle else list(_missed(function, translated))
        if function.name in key_code.functions and function.address not in translated:
            missed = [function.address]
        places += [f"{function.name}+{at - function.address:#x}" for at in missed[:1]]
    return places


def _missed(function: Function, translated: Collection[int]) -> Iterator[int]:
    """A QEMU that cannot disassemble a block lists only its start, and it runs on from there."""
    running = False
    for instruction in function.instructions:
        running |= instruction.ip in translated
        if not running and _names_vector_register(instruction):
            yield instruction.ip
        running &= instruction.flow_control == FlowControl.NEXT


def _names_vector_register(instruction: Instruction) -> bool:
    registers = map(instruction.op_register, range(instruction.op_count))
    return any(map(RegisterExt.is_vector_register, registers))
