/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Ways to stage a key, to recognise it and to get rid of it.
 *
 * The staged key stays in xmm0:xmm1 from one call to the next. That is safe
 * inside an atomic section, because kernel C never touches vector registers.
 *
 *	xmm0, xmm1	the staged key (aes-macros.h)
 *	rax		the only general register that a key passes through
 *	xmm2-xmm6	scratch
 */
#include <linux/linkage.h>
#include "aes-macros.h"

aes_constants

/* Key records store the check value, so this block must never change. */
	.section .rodata
.Lprobe:
	.asciz		"cpukey check v1"

	.text
/* void cpukey_stage_memory(const u8 key[32]) */
SYM_FUNC_START(cpukey_stage_memory)
	vmovdqu		(%rdi), %xmm0
	vmovdqu		16(%rdi), %xmm1
	RET
SYM_FUNC_END(cpukey_stage_memory)

/* void cpukey_shift_in(u16 port): a byte from the port, or 0 for port 0, enters at the top. */
SYM_FUNC_START(cpukey_shift_in)
	xor		%eax, %eax
	movzwl		%di, %edx
	test		%edx, %edx
	jz		1f
	inb		%dx, %al
1:	vmovd		%eax, %xmm2
	xor		%eax, %eax
	vpalignr	$1, %xmm0, %xmm1, %xmm0
	vpalignr	$1, %xmm1, %xmm2, %xmm1
	RET
SYM_FUNC_END(cpukey_shift_in)

/* xmm6 = the check value of the staged key, which has esi bytes and stays staged. */
.macro check_value
	vmovdqa		%xmm0, %xmm4
	vmovdqa		%xmm1, %xmm5
	vmovdqu		.Lprobe(%rip), %xmm6
	vpinsrb		$15, %esi, %xmm6, %xmm6
	expand256	encrypt_xmm6
	vmovdqa		%xmm4, %xmm0
	vmovdqa		%xmm5, %xmm1
.endm

/* void cpukey_encrypt_probe(u8 check[16], unsigned int length) */
SYM_FUNC_START(cpukey_encrypt_probe)
	check_value
	vmovdqu		%xmm6, (%rdi)
	RET
SYM_FUNC_END(cpukey_encrypt_probe)

/* bool cpukey_has_check(const u8 check[16], unsigned int length): a wrong key's is never stored. */
SYM_FUNC_START(cpukey_has_check)
	check_value
	xor		%eax, %eax
	vpxor		(%rdi), %xmm6, %xmm6
	vptest		%xmm6, %xmm6
	setz		%al
	RET
SYM_FUNC_END(cpukey_has_check)

/* bool cpukey_halves_equal(void) */
SYM_FUNC_START(cpukey_halves_equal)
	xor		%eax, %eax
	vpxor		%xmm0, %xmm1, %xmm2
	vptest		%xmm2, %xmm2
	setz		%al
	RET
SYM_FUNC_END(cpukey_halves_equal)

/* void cpukey_wipe_registers(void): every register that a callee may leave dirty. */
SYM_FUNC_START(cpukey_wipe_registers)
	vzeroall
	.irp register, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d
	xor		%\register, %\register
	.endr
	RET
SYM_FUNC_END(cpukey_wipe_registers)

/* void cpukey_wipe_stack(void): the 2 KiB that the caller's callees last used. */
SYM_FUNC_START(cpukey_wipe_stack)
	lea		-2048(%rsp), %rdi
	mov		$2048 / 8, %ecx
	xor		%eax, %eax
	rep stosq
	RET
SYM_FUNC_END(cpukey_wipe_stack)
