// SPDX-License-Identifier: GPL-2.0
/*
 * Starts and stops CPUs.
 *
 * A real INIT would take a CPU out of the hypervisor and clear its key. So the
 * hypervisor starts every CPU itself, and only acts out the guest's INIT and
 * start-up signals. It gets another CPU's attention with an NMI: a "kick".
 */
#include "trevisor.h"

#define APIC_ID (APIC + 0x20)
#define APIC_FIRST_WRITABLE (APIC + 0x80)
#define ICR (APIC + 0x300)
#define ICR_DESTINATION (APIC + 0x310)
#define ICR_BUSY BIT(12)
#define ICR_ASSERT BIT(14)
#define ICR_MODE(value) ((value) >> 8 & 7)
#define ICR_SHORTHAND(value) ((value) >> 18 & 3)

enum { FIXED, LOWEST_PRIORITY, NMI = 4, INIT, START_UP };
enum { NO_SHORTHAND, ALL_BUT_SELF = 3 };

struct cpu cpus[MAX_CPUS], *starting_cpu = cpus;
int cpu_count;
static atomic_bool is_stopping;

static u8 own_id(void)
{
	return mmio_read(APIC_ID) >> 24;
}

static void signal_cpu(const struct cpu *cpu, int mode, u8 vector)
{
	u32 guests_destination = mmio_read(ICR_DESTINATION);

	mmio_write(ICR_DESTINATION, (u32)cpu->apic_id << 24);
	mmio_write(ICR, ICR_ASSERT | mode << 8 | vector);
	while (mmio_read(ICR) & ICR_BUSY)
		relax();
	mmio_write(ICR_DESTINATION, guests_destination);
}

/* One at a time, since they share `starting_cpu` and the key's channel. */
void start_other_cpus(void)
{
	is_stopping = false;
	for (starting_cpu = cpus + 1; starting_cpu < cpus + cpu_count; starting_cpu++) {
		signal_cpu(starting_cpu, INIT, 0);
		while (!starting_cpu->has_key) {
			udelay(200);
			/* A CPU that has started ignores further ones. */
			signal_cpu(starting_cpu, START_UP, LOW_START / PAGE);
		}
	}
	starting_cpu = cpus;
}

/* At most one kick is ever on its way, so that none is taken for the guest's own NMI. */
static void kick(struct cpu *cpu)
{
	if (!atomic_exchange(&cpu->is_kicked, true))
		signal_cpu(cpu, NMI, 0);
}

bool take_guest_nmi(struct cpu *cpu, bool wait)
{
	return take_nmi(wait) && !atomic_exchange(&cpu->is_kicked, false);
}

static void act_out(struct cpu *cpu, u32 command)
{
	int awaiting = AWAITING_START;

	cpu->has_stopped = false;
	if (ICR_MODE(command) == START_UP)
		atomic_compare_exchange_strong(&cpu->start_page, &awaiting, command & 0xff);
	else if (command & ICR_ASSERT)
		cpu->start_page = AWAITING_START;
	kick(cpu);
}

static void guest_sends(u32 command)
{
	u8 self = own_id(), destination = mmio_read(ICR_DESTINATION) >> 24;

	switch (ICR_MODE(command)) {
	case FIXED:
	case LOWEST_PRIORITY:
	case NMI:
		mmio_write(ICR, command);
		break;
	case INIT:
	case START_UP:
		for (struct cpu *cpu = cpus; cpu < cpus + cpu_count; cpu++)
			if (ICR_SHORTHAND(command) == ALL_BUT_SELF ? cpu->apic_id != self :
			    ICR_SHORTHAND(command) == NO_SHORTHAND && cpu->apic_id == destination)
				act_out(cpu, command);
	}
}

void apic_write(struct access *access)
{
	if ((access->address & ~15ull) == ICR)
		guest_sends(access->value);
	else if (access->address >= APIC_FIRST_WRITABLE)
		mmio_write(access->address & ~15ull, access->value);
}

_Noreturn void halt(void)
{
	for (;;)
		asm volatile("hlt");
}

/* Returns at once unless the guest has sent this CPU an INIT. */
void await_start(struct cpu *cpu)
{
	int page;

	while (!is_stopping && (page = cpu->start_page) != RUNNING) {
		if (page == AWAITING_START)
			take_guest_nmi(cpu, true);
		else if (atomic_compare_exchange_strong(&cpu->start_page, &page, RUNNING))
			reset_to_real_mode(cpu, page * PAGE);
	}
	if (is_stopping) {
		wipe_key();
		cpu->has_key = false;
		halt();
	}
}

/* Returns once no CPU has the key, and the others have halted. */
void wipe_all_cpus(void)
{
	wipe_key();
	is_stopping = true;
	for (struct cpu *cpu = cpus; cpu < cpus + cpu_count; cpu++) {
		if (cpu->apic_id == own_id())
			cpu->has_key = false;
		if (cpu->has_key)
			kick(cpu);
		while (cpu->has_key)
			relax();
		cpu->is_kicked = false;
	}
}
