/* SPDX-License-Identifier: GPL-2.0 */
/*
 * AES-CBC under the staged key, at all three key sizes.
 *
 * Round keys are derived once per call and kept in registers (aes-macros.h).
 * Nothing is stored but finished blocks and the chaining value. The caller
 * runs this in an atomic section, whose end wipes the registers.
 *
 *	rdi		destination, which may be the source
 *	rsi		source
 *	edx		bytes left: a multiple of 16, and not 0
 *	rcx		the IV, updated for the next call
 *	xmm0-xmm5	blocks in flight
 *	xmm6		the previous ciphertext block
 *	xmm7-ymm15	round keys
 */
#include <linux/linkage.h>
#include "aes-macros.h"

aes_constants

.macro advance bytes
	add		$\bytes, %rsi
	add		$\bytes, %rdi
	sub		$\bytes, %edx
.endm

.macro cbc_encrypt bits, rounds, first_key
	expand\bits	keep_enc
	vmovdqu		(%rcx), %xmm6
1:	vpxor		(%rsi), \first_key, %xmm0	/* off the chain of dependent blocks */
	vpxor		%xmm0, %xmm6, %xmm6
	crypt		enc, \rounds, 1, %xmm6
	vmovdqu		%xmm6, (%rdi)
	advance		16
	jnz		1b
	vmovdqu		%xmm6, (%rcx)
	RET
.endm

/* Reads all the ciphertext that it needs before it stores, so it works in place. */
.macro cbc_decrypt_blocks rounds, last
	.irp n, 0, 1, 2, 3, 4, 5
	.if \n <= \last
	vmovdqu		16 * \n(%rsi), %xmm\n
	.endif
	.endr
	.if \last
	crypt		dec, \rounds, 0, %xmm0, %xmm1, %xmm2, %xmm3, %xmm4, %xmm5
	.irp n, 1, 2, 3, 4, 5
	vpxor		16 * (\n - 1)(%rsi), %xmm\n, %xmm\n
	.endr
	.else
	crypt		dec, \rounds, 0, %xmm0
	.endif
	vpxor		%xmm6, %xmm0, %xmm0
	vmovdqu		16 * \last(%rsi), %xmm6
	.irp n, 0, 1, 2, 3, 4, 5
	.if \n <= \last
	vmovdqu		%xmm\n, 16 * \n(%rdi)
	.endif
	.endr
	advance		(16*\last+16)
.endm

.macro cbc_decrypt bits, rounds
	expand\bits	keep_dec
	vmovdqu		(%rcx), %xmm6
1:	cmp		$96, %edx
	jb		2f
	cbc_decrypt_blocks \rounds, 5
	jnz		1b
	jmp		3f
2:	cbc_decrypt_blocks \rounds, 0
	jnz		2b
3:	vmovdqu		%xmm6, (%rcx)
	RET
.endm

#define CBC(bits, rounds, first_key)			\
	SYM_FUNC_START(cpukey_aes##bits##_cbc_encrypt);		\
	cbc_encrypt bits, rounds, first_key;			\
	SYM_FUNC_END(cpukey_aes##bits##_cbc_encrypt);		\
	SYM_FUNC_START(cpukey_aes##bits##_cbc_decrypt);		\
	cbc_decrypt bits, rounds;				\
	SYM_FUNC_END(cpukey_aes##bits##_cbc_decrypt)

	.text
CBC(128, 10, %xmm10)
CBC(192, 12, %xmm9)
CBC(256, 14, %xmm8)
