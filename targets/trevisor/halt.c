// SPDX-License-Identifier: GPL-2.0
/*
 * Notices that the guest has halted the machine. It writes to no port for that,
 * but only stops each CPU with interrupts off.
 *
 * The hypervisor cannot wait for an interrupt without taking it. So after the exit
 * for a HLT, the guest runs that one instruction itself, and whatever wakes it exits.
 */
#include "trevisor.h"

#define HLT_LENGTH 1
#define HLT_OR_INTERRUPT (INTERCEPT(EXIT_HLT) | INTERCEPT(EXIT_INTERRUPT))

static bool every_cpu_has_stopped(void)
{
	for (struct cpu *cpu = cpus; cpu < cpus + cpu_count; cpu++)
		if (!cpu->has_stopped && cpu->start_page != AWAITING_START)
			return false;
	return true;
}

void begin_halt(struct cpu *cpu)
{
	cpu->has_stopped = !(cpu->vmcb.rflags & RFLAGS_IF);
	if (every_cpu_has_stopped()) {
		wipe_all_cpus();
		halt();
	}
	cpu->after_halt = cpu->vmcb.rip + HLT_LENGTH;
	cpu->vmcb.intercepts ^= HLT_OR_INTERRUPT;
}

/* After every exit. An interrupt that came just before the HLT ends it too. */
void end_halt(struct cpu *cpu)
{
	if (cpu->vmcb.intercepts & INTERCEPT(EXIT_HLT))
		return;
	cpu->has_stopped = false;
	cpu->vmcb.rip = cpu->after_halt;
	cpu->vmcb.interrupt_shadow = 0;
	cpu->vmcb.intercepts ^= HLT_OR_INTERRUPT;
}
