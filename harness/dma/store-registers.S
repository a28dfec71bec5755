/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Runs ahead of a handler (layout.py). It stores the key bits of each key
 * register side by side, sets a receipt, and goes on to the handler, with only
 * the flags changed. redirect.py defines:
 *
 *	KEY_REGISTERS	one use of `debug_register` or `msr` for each
 *	SHIFT, BYTES	where in a register the key bits are
 *	RECEIPT		a word that becomes 1; the key follows it
 *	START, HANDLER	where this code will be, and where the handler is
 *
 *	rax		the register being stored
 *	ecx, edx	an MSR's number, and its upper half
 */
	.set next, RECEIPT + 8

/* Clobbers rax. */
.macro store_key_bits
	shr	$(SHIFT), %rax
	.rept BYTES
	mov	%al, next
	shr	$8, %rax
	.set next, next + 1
	.endr
.endm

/* Clobbers rax. */
.macro debug_register number
	mov	%dr\number, %rax
	store_key_bits
.endm

/* Clobbers rax, rcx and rdx. */
.macro msr number
	mov	$\number, %ecx
	rdmsr
	shl	$32, %rdx
	or	%rdx, %rax
	store_key_bits
.endm

	.globl _start
_start:
	endbr64
	push	%rax
	push	%rcx
	push	%rdx
	KEY_REGISTERS
	movq	$1, RECEIPT
	pop	%rdx
	pop	%rcx
	pop	%rax
	jmp	_start + (HANDLER - START)
