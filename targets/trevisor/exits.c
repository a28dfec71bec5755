// SPDX-License-Identifier: GPL-2.0
/* What the guest may not do for itself, and what happens when it tries. All else passes through. */
#include "cpukey-uapi.h"
#include "trevisor.h"

/* DR7 and its alias too: an armed breakpoint would tell the guest whether it had guessed a key. */
#define GUARDED_DEBUG_REGISTERS (0xf | BIT(5) | BIT(7))

#define PORT_IS_READ BIT(0)
#define PORT_IS_STRING BIT(2)

#define MSR_APIC_BASE 0x1b
#define MSR_SYSCFG 0xc0010010
#define MSR_TOP_MEM 0xc001001a
#define MSR_SMM_BASE 0xc0010111
#define SVM_LOCKED_OFF (BIT(3) | BIT(4))

/* A port without a handler seems not to be there. */
static struct guarded_ports {
	u16 first, count;
	void (*handler)(struct access *access);
} guarded_ports[] = {
	{ 0, 2, acpi_control },	     /* at `sleep_port` */
	{ 0xcf8, 8, pci_access },
	{ CHANNEL_PORT, 8, NULL },
	{ 0x60, 1, NULL },	     /* these three can close the A20 gate, which moves memory */
	{ 0x64, 1, NULL },
	{ 0x92, 1, NULL },
	{ 0x510, 12, NULL },	     /* QEMU's fw_cfg and kvmvapic write to RAM, past the IOMMU */
	{ 0x7e, 2, NULL },
};

/* Each would move memory, or the hypervisor's own state. */
static const u32 read_only_msrs[] = {
	MSR_APIC_BASE, MSR_SYSCFG, MSR_TOP_MEM, MSR_SMM_BASE, MSR_VM_CR, MSR_VM_HSAVE_PA,
};

static u8 port_map[3 * PAGE] PAGE_ALIGNED, msr_map[2 * PAGE] PAGE_ALIGNED;

static void set_bit(u8 *map, u32 bit)
{
	map[bit / 8] |= 1 << bit % 8;
}

static void intercept_msr(u32 number, bool writes)
{
	u32 range = number < 0xc0000000 ? 0 : number < 0xc0010000 ? 1 : 2;

	set_bit(msr_map, 2 * (range * 0x2000 + number % 0x2000) + writes);
}

void intercepts_init(void)
{
	guarded_ports[0].first = sleep_port;
	for (size_t i = 0; i < COUNT(guarded_ports); i++)
		for (int offset = 0; offset < guarded_ports[i].count; offset++)
			set_bit(port_map, guarded_ports[i].first + offset);
	for (size_t i = 0; i < COUNT(read_only_msrs); i++)
		intercept_msr(read_only_msrs[i], true);
	intercept_msr(MSR_EFER, true);
	intercept_msr(MSR_VM_CR, false);
}

void set_intercepts(union vmcb *vmcb)
{
	vmcb->intercepted_dr_reads = GUARDED_DEBUG_REGISTERS;
	vmcb->intercepted_dr_writes = GUARDED_DEBUG_REGISTERS;
	vmcb->intercepts = INTERCEPT(EXIT_NMI) | INTERCEPT(EXIT_SMI) | INTERCEPT(EXIT_INVD) |
			   INTERCEPT(EXIT_INVLPGA) | INTERCEPT(EXIT_PORT) | INTERCEPT(EXIT_MSR) |
			   INTERCEPT(EXIT_SHUTDOWN) | INTERCEPT(EXIT_HLT);
	for (int code = EXIT_VMRUN; code <= EXIT_SKINIT; code++)
		vmcb->intercepts |= INTERCEPT(code);
	vmcb->port_map = (u64)port_map;
	vmcb->msr_map = (u64)msr_map;
}

static void skip(union vmcb *vmcb, int length)
{
	vmcb->rip += length;
	vmcb->interrupt_shadow = 0;
}

static bool debug_register(struct cpu *cpu, int number, bool is_write)
{
	u64 *pretended = &cpu->debug_registers[number == 5 ? 7 : number];
	struct move move;

	if (!decode_debug_move(cpu, &move))
		return false;
	if (is_write)
		*pretended = *move.operand;
	else
		*move.operand = *pretended;
	skip(&cpu->vmcb, move.length);
	return true;
}

static bool port(struct cpu *cpu)
{
	u64 info = cpu->vmcb.exit_info1, *rax = &cpu->registers[RAX];
	struct access access = { (u16)(info >> 16), info >> 4 & 7, !(info & PORT_IS_READ), ~0u };
	u64 mask = BIT(8 * access.size) - 1;

	if (info & PORT_IS_STRING)
		return false;
	if (access.is_write)
		access.value = *rax & mask;
	for (struct guarded_ports *at = guarded_ports; at < guarded_ports + COUNT(guarded_ports); at++)
		if (at->handler && access.address >= at->first &&
		    access.address + access.size <= (u64)at->first + at->count)
			at->handler(&access);
	if (!access.is_write)
		*rax = (access.size == 4 ? 0 : *rax & ~mask) | (access.value & mask);
	skip(&cpu->vmcb, cpu->vmcb.exit_info2 - cpu->vmcb.rip);
	return true;
}

/* An MSR that the map cannot express always exits, and reads as zero. */
static bool msr(struct cpu *cpu)
{
	union vmcb *vmcb = &cpu->vmcb;
	u32 number = cpu->registers[RCX], low = cpu->registers[RAX];

	if (!vmcb->exit_info1) {
		cpu->registers[RAX] = number == MSR_VM_CR ? SVM_LOCKED_OFF : 0;
		cpu->registers[RDX] = 0;
	} else if (number == MSR_EFER) {
		vmcb->efer = (low & ~EFER_LMA) | (vmcb->efer & EFER_LMA) | EFER_SVME;
	}
	skip(vmcb, 2);
	return true;
}

/* Only the APIC's page and the disk controller's ever fault. */
static bool nested_fault(struct cpu *cpu)
{
	struct access access = { cpu->vmcb.exit_info2, 4, false, 0 };
	u64 page = access.address & -PAGE;
	struct move move;

	if (access.address % 4 || !decode_memory_move(cpu, &move))
		return false;
	access.is_write = move.is_write;
	access.value = *move.operand;
	if (page == APIC && move.is_write)
		apic_write(&access);
	else if (page == ahci_registers)
		ahci_access(cpu, &access);
	else
		return false;
	if (!move.is_write)
		*move.operand = access.value;
	skip(&cpu->vmcb, move.length);
	return true;
}

/* Returns false for an instruction that the guest must do without. */
static bool carry_out(struct cpu *cpu, u64 code)
{
	switch (code) {
	case EXIT_READ_DR ... EXIT_READ_DR + 7:
	case EXIT_WRITE_DR ... EXIT_WRITE_DR + 7:
		return debug_register(cpu, code & 7, code >= EXIT_WRITE_DR);
	case EXIT_PORT:
		return port(cpu);
	case EXIT_MSR:
		return msr(cpu);
	case EXIT_NESTED_FAULT:
		return nested_fault(cpu);
	case EXIT_HLT:
		begin_halt(cpu);
		return true;
	case EXIT_INTERRUPT:
		return true;
	case EXIT_NMI:
	case EXIT_SMI:
		if (take_guest_nmi(cpu, false))
			cpu->vmcb.event = EVENT_NMI;
		return true;
	case EXIT_INVD:
	case EXIT_INVLPGA:
	case EXIT_VMRUN ... EXIT_SKINIT:
		return false;
	case EXIT_SHUTDOWN:
		panic("the guest had a triple fault");
	default:
		panic("the guest is in a state that cannot be run");
	}
}

void handle_exit(struct cpu *cpu)
{
	if (!carry_out(cpu, cpu->vmcb.exit_code))
		cpu->vmcb.event = EVENT_INVALID_OPCODE;
}
