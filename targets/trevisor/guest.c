// SPDX-License-Identifier: GPL-2.0
/* Puts a CPU's guest into its first state, and runs it. */
#include <cpuid.h>

#include "trevisor.h"

#define HAS_SVM BIT(2)
#define HAS_NESTED_PAGING BIT(0)
#define CODE 0x9b
#define DATA 0x93
#define FLAT_32_BIT 0xc00
#define BOOT_CS 0x10
#define BOOT_DS 0x18

void enable_svm(struct cpu *cpu)
{
	u32 eax, ebx, ecx, edx;

	__cpuid(0x80000001, eax, ebx, ecx, edx);
	if (!(ecx & HAS_SVM))
		panic("this CPU has no AMD-V");
	__cpuid(0x8000000a, eax, ebx, ecx, edx);
	if (!(edx & HAS_NESTED_PAGING))
		panic("this CPU has no nested paging");
	wrmsr(MSR_EFER, rdmsr(MSR_EFER) | EFER_SVME);
	wrmsr(MSR_VM_HSAVE_PA, (u64)cpu->host_state);
	asm volatile("clgi");
}

void reset_to_real_mode(struct cpu *cpu, u32 address)
{
	union vmcb *vmcb = &cpu->vmcb;

	memset(vmcb, 0, sizeof(*vmcb));
	memset(cpu->registers, 0, sizeof(cpu->registers));
	memset(cpu->debug_registers, 0, sizeof(cpu->debug_registers));
	set_intercepts(vmcb);
	vmcb->address_space = 1;
	vmcb->flush_tlb = 1;
	vmcb->nested_paging = 1;
	vmcb->nested_cr3 = (u64)nested_root;

	vmcb->cs = (struct segment){ address >> 4, CODE, 0xffff, address & ~15 };
	vmcb->ds = vmcb->es = vmcb->ss = (struct segment){ 0, DATA, 0xffff, 0 };
	vmcb->gdt = vmcb->idt = (struct segment){ .limit = 0xffff };
	vmcb->rip = address & 15;
	vmcb->rflags = 2;
	vmcb->cr0 = CR0_ET;
	vmcb->efer = EFER_SVME;
	vmcb->pat = 0x0007040600070406;
	vmcb->dr6 = 0xffff0ff0;
	vmcb->dr7 = cpu->debug_registers[7] = 0x400;
}

/* As Linux's 32-bit boot protocol has it. Linux loads its own GDT before any selector. */
void reset_to_protected_mode(struct cpu *cpu, u32 address)
{
	union vmcb *vmcb = &cpu->vmcb;

	reset_to_real_mode(cpu, 0);
	vmcb->cs = (struct segment){ BOOT_CS, FLAT_32_BIT | CODE, ~0u, 0 };
	vmcb->ds = vmcb->es = vmcb->ss = (struct segment){ BOOT_DS, FLAT_32_BIT | DATA, ~0u, 0 };
	vmcb->cr0 |= CR0_PE;
	vmcb->rip = address;
}

_Noreturn void run_guest(struct cpu *cpu)
{
	union vmcb *vmcb = &cpu->vmcb;

	for (;;) {
		await_start(cpu);
		vmcb->rax = cpu->registers[RAX];
		vmcb->rsp = cpu->registers[RSP];
		enter_guest(cpu->registers, vmcb);
		cpu->registers[RAX] = vmcb->rax;
		cpu->registers[RSP] = vmcb->rsp;
		vmcb->flush_tlb = 0;
		vmcb->event = vmcb->interrupted_event;
		end_halt(cpu);
		handle_exit(cpu);
	}
}
