# SPDX-License-Identifier: MIT
"""Looks inside a target's atomic sections: at what they leave, and at what interrupts save."""

import re
from collections.abc import Sequence
from fnmatch import fnmatch

from iced_x86 import FlowControl

from keytrace.errors import GuestError
from keytrace.harness.code.machine_code import Function
from keytrace.harness.inspect.debugger import Action, Debugger, debugging
from keytrace.harness.machine.evidence import Excerpts, Fragment
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.registers import fragments_of, read_working_registers
from keytrace.targets.sdk import AtomicSection

NMI, TIMER_INTERRUPT = 0x400, 0xEC
NMI_STACK_IN_TSS = 0x2C
FRAME = 1024
"""Covers the saved registers and the handler's first frames."""
SAVED_RIP = 40  # below the top of the frame
RESTART_ALIGNMENT = 256  # as in transit.h


def _functions(guest: Guest, names: Sequence[str]) -> list[Function]:
    found = [each for each in guest.symbols.functions if any(fnmatch(each.name, n) for n in names)]
    if not found:
        raise GuestError(f"no loaded module has a function named {' or '.join(names)}")
    return found


def _returns(function: Function) -> list[int]:
    return [each.ip for each in function.instructions if each.flow_control == FlowControl.RETURN]


async def check_exits(guest: Guest, section: AtomicSection, action: Action) -> Excerpts:
    """The registers at the end of the first section in which each routine runs.

    The routines do not branch on the key, so later sections leave the same registers.
    """
    entries = {each.address: each.name for each in _functions(guest, section.routines)}
    exits = _returns(_functions(guest, [section.exit])[0])
    inside, after = list[Fragment](), list[Fragment]()
    async with debugging(guest.vm.qemu, action) as (debugger, running):
        await debugger.break_at(entries)
        routine_on, sections = dict[int, str](), 0
        # No CPU is held meanwhile: it may own a lock that an interrupt on another one needs.
        while stop := await debugger.run(running):
            registers = (await read_working_registers(guest.vm.qemu))[stop.cpu]
            if stop.rip in entries:
                routine_on[stop.cpu] = entries.pop(stop.rip)
                inside += fragments_of(registers, f"on entering {routine_on[stop.cpu]}")
            else:
                if routine := routine_on.pop(stop.cpu, None):
                    after += fragments_of(registers, f"on leaving the section that ran {routine}")
                    sections += 1
                if routine_on:
                    await debugger.step(stop.cpu)
            await debugger.break_at([*entries, *(exits if routine_on else ())])
    return Excerpts(
        "leaving-sections",
        "registers",
        fragments=after,
        must_show_key=inside,
        measures={"sections": sections},
    )


class _Plan:
    """Each instruction once, and both ends of every lap of a loop in its function's first call."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self._unentered = {function.address: function for function in functions}
        self._due: set[int] = set()
        self._other_end: dict[int, int] = {}
        self._returns: set[int] = set()

    def breakpoints(self) -> set[int]:
        # A function's own are set only once it runs, since each slows the whole guest.
        return self._due | self._unentered.keys()

    def visit(self, address: int) -> None:
        if function := self._unentered.pop(address, None):
            self._enter(function)
        if address in self._returns:
            self._other_end.clear()
        if address in self._other_end:
            self._due.add(self._other_end[address])
        self._due.discard(address)

    def _enter(self, function: Function) -> None:
        self._returns.update(_returns(function))
        for instruction in function.instructions:
            self._due.add(instruction.ip)
            head, tail = instruction.near_branch_target, instruction.ip
            if function.address < head < tail:
                self._other_end |= {head: tail, tail: head}


async def interrupt_everywhere(guest: Guest, section: AtomicSection, action: Action) -> Excerpts:
    """Interrupt each instruction that the action runs, and keep what the kernel saved.

    It gets an NMI where interrupts are off, and an ordinary interrupt wherever they are on.
    """
    functions = _functions(guest, [*section.routines, *section.callers, section.exit])
    plan = _Plan(functions)
    frames, addresses, nmis, delivered = list[Fragment](), list[int](), 0, True
    before = await _nmis_handled(guest)
    async with debugging(guest.vm.qemu, action) as (debugger, running):
        nmi_stack = await _nmi_stack(guest, debugger)
        await debugger.break_at(plan.breakpoints())
        were_enabled = True
        while stop := await debugger.run(running):
            # The instruction after STI cannot take an ordinary interrupt yet.
            maskable = stop.interrupts_enabled and were_enabled
            were_enabled = stop.interrupts_enabled
            await debugger.interrupt(stop.cpu, TIMER_INTERRUPT if maskable else NMI)
            back = await debugger.run(running)
            frame = await debugger.read((stop.rsp & ~15 if maskable else nmi_stack) - FRAME, FRAME)
            saved_rip = int.from_bytes(frame[-SAVED_RIP:][:8], "little")
            delivered &= back == stop and saved_rip in (stop.rip, stop.rip & -RESTART_ALIGNMENT)
            frames.append(Fragment("an interrupt" if maskable else "an NMI", frame))
            addresses.append(stop.rip)
            nmis += not maskable
            plan.visit(stop.rip)
            await debugger.break_at(plan.breakpoints())

    names = guest.symbols.describe(addresses)
    return Excerpts(
        "interrupted",
        "saved-registers",
        fragments=[
            Fragment(f"{kind} at {names[address]}, {guest.symbols.identify(address)[1]:#x}", frame)
            for (kind, frame), address in zip(frames, addresses, strict=True)
        ],
        controls={
            "each_interrupt_hit_its_instruction": delivered,
            "guest_counted_every_nmi": await _nmis_handled(guest) - before == nmis > 0,
        },
        measures={"instructions": len(names), "nmis": nmis, "interrupts": len(frames) - nmis},
    )


async def _nmis_handled(guest: Guest) -> int:
    return int((await guest.run("grep NMI: /proc/interrupts")).split()[1])


async def _nmi_stack(guest: Guest, debugger: Debugger) -> int:
    text = await guest.vm.qemu.ask_monitor("info registers")
    task_state = int(re.findall(r"TR =\w+ (\w+)", text)[0], 16)
    return int.from_bytes(await debugger.read(task_state + NMI_STACK_IN_TSS, 8), "little")
