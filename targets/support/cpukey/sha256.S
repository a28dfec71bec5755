/* SPDX-License-Identifier: GPL-2.0 */
/*
 * SHA-256's compression function (FIPS 180-4, 6.2.2), for the key derivation.
 *
 * An NMI saves the general registers, and its handlers may print or sample them.
 * So, unlike the kernel's own SHA-256, this keeps every secret word in vector
 * registers, and uses no stack. A state is stored as a digest is, big-endian.
 * The caller runs this in an atomic section, whose end wipes the registers.
 *
 *	rdi, rsi, rdx	the new state, the old one and the block; they may overlap
 *	rax, rcx	the next round constants, and their end
 *	xmm0-xmm7	the working variables a to h, each in its lowest word
 *	xmm8-xmm11	the next 16 words of the message schedule
 *	xmm12		up to four of those, plus their round constants
 *	xmm13-xmm15	scratch
 */
#include <linux/linkage.h>

#define ADDENDS %xmm12
#define SUM %xmm13
#define TERM %xmm14
#define INPUT %xmm15

	.section .rodata
	.balign 16
.Lbyte_swap:
	.long 0x00010203, 0x04050607, 0x08090a0b, 0x0c0d0e0f
.Lconstants:
	.long 0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5
	.long 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174
	.long 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da
	.long 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967
	.long 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85
	.long 0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070
	.long 0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3
	.long 0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2
.Lconstants_end:

.macro mix shift, bits, x
	\shift		$\bits, \x, TERM
	vpxor		TERM, SUM, SUM
.endm

/* \to += a sigma function of \x: two rotations, and a third or else a shift. Clobbers SUM, TERM. */
.macro add_sigma to, x, first, second, third, rotates
	vpsrld		$\third, \x, SUM
	.if \rotates
	mix		vpslld, (32-\third), \x
	.endif
	.irp bits, \first, \second
	mix		vpsrld, \bits, \x
	mix		vpslld, (32-\bits), \x
	.endr
	vpaddd		SUM, \to, \to
.endm

/* \to += \y where \x has ones, and \z elsewhere. Clobbers TERM. */
.macro add_choice to, x, y, z
	vpxor		\y, \z, TERM
	vpand		\x, TERM, TERM
	vpxor		\z, TERM, TERM
	vpaddd		TERM, \to, \to
.endm

/* Leaves the next a in \h, and the next e in \d. */
.macro round a, b, c, d, e, f, g, h
	vpaddd		ADDENDS, %xmm\h, %xmm\h
	vpsrldq		$4, ADDENDS, ADDENDS
	add_choice	%xmm\h, %xmm\e, %xmm\f, %xmm\g
	add_sigma	%xmm\h, %xmm\e, 6, 11, 25, 1
	vpaddd		%xmm\h, %xmm\d, %xmm\d
	/* The majority: c decides where a and b differ. */
	vpxor		%xmm\a, %xmm\b, INPUT
	add_choice	%xmm\h, INPUT, %xmm\c, %xmm\b
	add_sigma	%xmm\h, %xmm\a, 2, 13, 22, 1
.endm

/* Takes four words from the schedule into ADDENDS, and appends four. */
.macro next_addends
	vpaddd		(%rax), %xmm8, ADDENDS
	add		$16, %rax
	vpalignr	$4, %xmm8, %xmm9, INPUT
	add_sigma	%xmm8, INPUT, 7, 18, 3, 0
	vpalignr	$4, %xmm10, %xmm11, INPUT
	vpaddd		INPUT, %xmm8, %xmm8
	/* The upper two words depend on the lower two. The sigma of zero is zero. */
	vpsrldq		$8, %xmm11, INPUT
	add_sigma	%xmm8, INPUT, 17, 19, 10, 0
	vpslldq		$8, %xmm8, INPUT
	add_sigma	%xmm8, INPUT, 17, 19, 10, 0
	vmovdqa		%xmm8, INPUT
	vmovdqa		%xmm9, %xmm8
	vmovdqa		%xmm10, %xmm9
	vmovdqa		%xmm11, %xmm10
	vmovdqa		INPUT, %xmm11
.endm

.macro load_words from, to
	vmovdqu		\from, \to
	vpshufb		.Lbyte_swap(%rip), \to, \to
.endm

.macro load_state offset, a, b, c, d
	load_words	\offset(%rsi), %xmm\a
	vpsrldq		$4, %xmm\a, %xmm\b
	vpsrldq		$8, %xmm\a, %xmm\c
	vpsrldq		$12, %xmm\a, %xmm\d
.endm

.macro add_state offset, a, b, c, d
	vpunpckldq	%xmm\b, %xmm\a, %xmm\a
	vpunpckldq	%xmm\d, %xmm\c, %xmm\c
	vpunpcklqdq	%xmm\c, %xmm\a, %xmm\a
	load_words	\offset(%rsi), INPUT
	vpaddd		INPUT, %xmm\a, %xmm\a
	vpshufb		.Lbyte_swap(%rip), %xmm\a, %xmm\a
.endm

	.text
/* void cpukey_sha256_block(u8 new[32], const u8 old[32], const u8 block[64]) */
SYM_FUNC_START(cpukey_sha256_block)
	load_state	0, 0, 1, 2, 3
	load_state	16, 4, 5, 6, 7
	.irp home, 8, 9, 10, 11
	load_words	(16*\home-128)(%rdx), %xmm\home
	.endr
	lea		.Lconstants(%rip), %rax
	lea		.Lconstants_end(%rip), %rcx

1:	next_addends
	round		0, 1, 2, 3, 4, 5, 6, 7
	round		7, 0, 1, 2, 3, 4, 5, 6
	round		6, 7, 0, 1, 2, 3, 4, 5
	round		5, 6, 7, 0, 1, 2, 3, 4
	next_addends
	round		4, 5, 6, 7, 0, 1, 2, 3
	round		3, 4, 5, 6, 7, 0, 1, 2
	round		2, 3, 4, 5, 6, 7, 0, 1
	round		1, 2, 3, 4, 5, 6, 7, 0
	cmp		%rax, %rcx
	jne		1b

	add_state	0, 0, 1, 2, 3
	add_state	16, 4, 5, 6, 7
	vmovdqu		%xmm0, (%rdi)
	vmovdqu		%xmm4, 16(%rdi)
	RET
SYM_FUNC_END(cpukey_sha256_block)

/* void cpukey_xor_digest(u8 to[32], const u8 from[32]) */
SYM_FUNC_START(cpukey_xor_digest)
	vmovdqu		(%rdi), %ymm0
	vpxor		(%rsi), %ymm0, %ymm0
	vmovdqu		%ymm0, (%rdi)
	RET
SYM_FUNC_END(cpukey_xor_digest)
