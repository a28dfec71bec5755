/* SPDX-License-Identifier: GPL-2.0 */
/* From the AMD64 Architecture Programmer's Manual, volume 2, appendices B and C. */
#ifndef VMCB_H
#define VMCB_H

#include "machine.h"

struct segment {
	u16 selector, attributes;
	u32 limit;
	u64 base;
};

/* Each field stands at its own offset, so that those which we never use need no name. */
#define AT(offset, type, name) struct PACKED { u8 before_##name[offset]; type name; }

union vmcb {
	AT(0x004, u16, intercepted_dr_reads);
	AT(0x006, u16, intercepted_dr_writes);
	AT(0x00c, u64, intercepts);
	AT(0x040, u64, port_map);
	AT(0x048, u64, msr_map);
	AT(0x058, u32, address_space);
	AT(0x05c, u8, flush_tlb);
	AT(0x068, u64, interrupt_shadow);
	AT(0x070, u64, exit_code);
	AT(0x078, u64, exit_info1);
	AT(0x080, u64, exit_info2);
	AT(0x088, u64, interrupted_event);
	AT(0x090, u64, nested_paging);
	AT(0x0a8, u64, event);
	AT(0x0b0, u64, nested_cr3);
	AT(0x400, struct segment, es);
	AT(0x410, struct segment, cs);
	AT(0x420, struct segment, ss);
	AT(0x430, struct segment, ds);
	AT(0x460, struct segment, gdt);
	AT(0x480, struct segment, idt);
	AT(0x4d0, u64, efer);
	AT(0x548, u64, cr4);
	AT(0x550, u64, cr3);
	AT(0x558, u64, cr0);
	AT(0x560, u64, dr7);
	AT(0x568, u64, dr6);
	AT(0x570, u64, rflags);
	AT(0x578, u64, rip);
	AT(0x5d8, u64, rsp);
	AT(0x5f8, u64, rax);
	AT(0x668, u64, pat);
	u8 page[4096];
};

enum exit_code {
	EXIT_READ_DR = 0x20,
	EXIT_WRITE_DR = 0x30,
	EXIT_FIRST_INTERCEPT = 0x60,
	EXIT_INTERRUPT = 0x60,
	EXIT_NMI = 0x61,
	EXIT_SMI = 0x62,
	EXIT_INVD = 0x76,
	EXIT_HLT = 0x78,
	EXIT_INVLPGA = 0x7a,
	EXIT_PORT = 0x7b,
	EXIT_MSR = 0x7c,
	EXIT_SHUTDOWN = 0x7f,
	EXIT_VMRUN = 0x80,
	EXIT_SKINIT = 0x86,
	EXIT_NESTED_FAULT = 0x400,
};

#define INTERCEPT(code) BIT((code) - EXIT_FIRST_INTERCEPT)

#define EVENT_VALID BIT(31)
#define EVENT_NMI (EVENT_VALID | 2 << 8 | 2)
#define EVENT_INVALID_OPCODE (EVENT_VALID | 3 << 8 | 6)

#define RFLAGS_IF BIT(9)

#define CR0_PE BIT(0)
#define CR0_ET BIT(4)
#define CR0_PG BIT(31)
#define CR4_LA57 BIT(12)

#define MSR_EFER 0xc0000080
#define EFER_LMA BIT(10)
#define EFER_SVME BIT(12)
#define MSR_VM_CR 0xc0010114
#define MSR_VM_HSAVE_PA 0xc0010117

#define SEGMENT_IS_64_BIT BIT(9)

#endif
