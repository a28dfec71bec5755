/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The ways into the hypervisor, and the way out to the guest.
 *
 * A CPU arrives from the boot loader in protected mode, or in real mode from a
 * start-up signal or a reset. Either way it goes to long mode, with the first
 * 512 GiB identity-mapped, and calls cpu_main() on the stack of `starting_cpu`.
 * The hypervisor uses neither FS, GS nor a task state, so the guest's stay loaded.
 *
 *	ebx		the Multiboot information, or 0 from real mode
 *	rdi, rsi	in enter_guest: the guest's registers, and its VMCB
 *	eax		in take_nmi: set by the NMI's handler
 */
#include <linux/linkage.h>
#include "layout.h"

#define MULTIBOOT_MAGIC 0x1badb002
#define MULTIBOOT_FLAGS 0x10003 /* aligned modules, a memory map, and the addresses below */
#define CODE32 8
#define DATA 16
#define CODE64 24

	.section .multiboot, "ax"
header:	.long MULTIBOOT_MAGIC, MULTIBOOT_FLAGS, -(MULTIBOOT_MAGIC + MULTIBOOT_FLAGS)
	.long header, IMAGE_START, data_end, IMAGE_END, multiboot_entry

/* This runs from a copy at LOW_START. */
	.section .rodata
	.code16
	.globl real_mode_entry, real_mode_end
real_mode_entry:
	cli
	xor	%ebx, %ebx
	lgdtl	%cs:gdt_pointer - real_mode_entry
	mov	$0x11, %eax
	mov	%eax, %cr0
	ljmpl	$CODE32, $multiboot_entry
gdt_pointer:
	.word	gdt_end - gdt - 1
	.long	gdt
real_mode_end:

	.text
	.code32
SYM_FUNC_START(multiboot_entry)
	lgdt	%cs:gdt_pointer
	mov	$DATA, %eax
	mov	%eax, %ds
	mov	%eax, %es
	mov	%eax, %ss
	mov	$0x40220, %eax		/* OSXSAVE, OSFXSR, PAE */
	mov	%eax, %cr4
	mov	$page_map, %eax
	mov	%eax, %cr3
	mov	$0xc0000080, %ecx	/* EFER */
	mov	$0x900, %eax		/* NXE, LME */
	xor	%edx, %edx
	wrmsr
	mov	$0x80000033, %eax	/* PG, NE, ET, MP, PE */
	mov	%eax, %cr0
	ljmp	$CODE64, $1f
	.code64
1:	lidt	idt_pointer
	cld
	mov	starting_cpu, %rdi
	lea	2 * PAGE(%rdi), %rsp
	mov	%ebx, %esi
	call	cpu_main
SYM_FUNC_END(multiboot_entry)

/* Each register but rax and rsp, which the VMCB holds, and rdi, which points to them all. */
.macro each_register action
	.set .Lnumber, 0
	.irp register, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	.if .Lnumber != 0 && .Lnumber != 4 && .Lnumber != 7
	\action	%\register, 8*.Lnumber(%rdi)
	.endif
	.set .Lnumber, .Lnumber + 1
	.endr
.endm

.macro load register, place
	mov	\place, \register
.endm

/* void enter_guest(u64 registers[16], union vmcb *vmcb): returns at the next exit. */
SYM_FUNC_START(enter_guest)
	.irp register, rbx, rbp, r12, r13, r14, r15, rdi
	push	%\register
	.endr
	mov	%rsi, %rax
	each_register load
	mov	8 * 7(%rdi), %rdi
	vmrun	%rax
	mov	%rdi, %rax
	pop	%rdi
	each_register mov
	mov	%rax, 8 * 7(%rdi)
	.irp register, r15, r14, r13, r12, rbp, rbx
	pop	%\register
	.endr
	RET
SYM_FUNC_END(enter_guest)

/* bool take_nmi(bool wait): whether one was pending, or came while waiting. */
SYM_FUNC_START(take_nmi)
	xor	%eax, %eax
	test	%dil, %dil
	jz	1f
	stgi
.Lhalt:	hlt
1:	stgi
	clgi
	RET
SYM_FUNC_END(take_nmi)

/* An NMI just before the HLT must not leave the CPU waiting for another. */
SYM_FUNC_START(nmi_handler)
	cmpq	$.Lhalt, (%rsp)
	jne	1f
	incq	(%rsp)
1:	mov	$1, %eax
	iretq
SYM_FUNC_END(nmi_handler)

SYM_FUNC_START(fault_handler)
	call	cpukey_wipe_registers
	mov	$fault_text, %edi
	call	panic
SYM_FUNC_END(fault_handler)

	.section .rodata
fault_text:
	.asciz	"the hypervisor itself faulted"
idt_pointer:
	.word	32 * 16 - 1
	.quad	idt

	.data
	.balign	8
gdt:	.quad	0, 0x00cf9b000000ffff, 0x00cf93000000ffff, 0x00af9b000000ffff
gdt_end:

/* The linker cannot split an address, so handlers are found from the image's aligned start. */
.macro gate handler
	.word	\handler - IMAGE_START, CODE64, 0x8e00, IMAGE_START >> 16
	.quad	0
.endm

idt:	gate	fault_handler
	gate	fault_handler
	gate	nmi_handler
	.rept	29
	gate	fault_handler
	.endr

	.balign	PAGE
page_map:
	.quad	gigabytes + 3
	.balign	PAGE
gigabytes:
	.set .Lgigabyte, 0
	.rept	512
	.quad	.Lgigabyte << 30 | 0x83
	.set .Lgigabyte, .Lgigabyte + 1
	.endr
