/* SPDX-License-Identifier: GPL-2.0 */
/*
 * XTS-AES-128 under the staged key: xmm0 is the data key, xmm1 the tweak key.
 *
 * The tweak never leaves the registers, so a call that continues a data unit
 * derives it again from the IV and skips the blocks already done. Six blocks
 * are in flight, and their tweaks lie in pairs so that one AVX2 instruction
 * advances two. Nothing is stored but finished blocks. The caller runs this in
 * an atomic section, whose end wipes the registers.
 *
 *	rdi		destination, which may be the source
 *	rsi		source
 *	edx		bytes left: a multiple of 16, and not 0
 *	rcx		the IV
 *	r8d		blocks of the data unit that precede the source
 *	xmm0-xmm5	blocks in flight; scratch between laps
 *	ymm6, ymm8, ymm9 tweaks of blocks 0-1, 2-3 and 4-5
 *	xmm7		round key scratch
 *	ymm10-ymm15	round keys (aes-macros.h), with the first in both lanes of ymm10
 */
#include <linux/linkage.h>
#include "aes-macros.h"

aes_constants

/*
 * Bits that leave the upper half of a tweak return times 0x87, carry-less.
 * For up to 7 bits that is the XOR of the integer products by 0x81, 2 and 4.
 * Bits that leave the lower half just enter the upper one.
 */
	.section .rodata
	.balign 32
.Lfold_0x81:	.quad 0x81, 1, 0x81, 1
.Lfold_2:	.quad 2, 0, 2, 0
.Lfold_4:	.quad 4, 0, 4, 0
.Lfolded:	.long 0, 0x87, 0x10e, 0x189, 0, 0x87, 0x10e, 0x189

/* \out = \in * x^\power in each lane, for a power of 1 to 7. Clobbers ymm0-ymm2. */
.macro times_x power, in, out
	vpsrlq		$(64 - \power), \in, %ymm0
	vpsllq		$\power, \in, \out
	vpshufd		$0x4e, %ymm0, %ymm0
	vpmullw		.Lfold_2(%rip), %ymm0, %ymm1
	vpmullw		.Lfold_4(%rip), %ymm0, %ymm2
	vpmullw		.Lfold_0x81(%rip), %ymm0, %ymm0
	vpxor		%ymm1, \out, \out
	vpxor		%ymm2, %ymm0, %ymm0
	vpxor		%ymm0, \out, \out
.endm

/* The same for x^2, whose two carry bits can index a register. Clobbers ymm0 and ymm1. */
.macro times_x2 in, out
	vpsrlq		$62, \in, %ymm0
	vmovdqa		.Lfolded(%rip), %ymm1
	vpermilps	%ymm0, %ymm1, %ymm1
	vpsllq		$2, \in, \out
	vpalignr	$8, %ymm1, %ymm0, %ymm0
	vpxor		%ymm0, \out, \out
.endm

.macro load_pair offset, tweaks, even, odd
	vpxor		\offset(%rsi), \tweaks, %ymm\even
	vpxor		%ymm10, %ymm\even, %ymm\even
	vextracti128	$1, %ymm\even, %xmm\odd
.endm

.macro store_pair offset, tweaks, even, odd
	vinserti128	$1, %xmm\odd, %ymm\even, %ymm\even
	vpxor		\tweaks, %ymm\even, %ymm\even
	vmovdqu		%ymm\even, \offset(%rdi)
.endm

.macro xts direction
	vmovdqu		(%rcx), %xmm6
	expand128	encrypt_xmm6, %xmm1
	expand128	keep_\direction
	vinserti128	$1, %xmm10, %ymm10, %ymm10

	test		%r8d, %r8d
	jz		2f
1:	times_x		1, %ymm6, %ymm6
	dec		%r8d
	jnz		1b

2:	times_x		1, %ymm6, %ymm8
	vinserti128	$1, %xmm8, %ymm6, %ymm6
	times_x2	%ymm6, %ymm8
	times_x		4, %ymm6, %ymm9
	cmp		$96, %edx
	jb		4f

3:	load_pair	0, %ymm6, 0, 1
	load_pair	32, %ymm8, 2, 3
	load_pair	64, %ymm9, 4, 5
	crypt		\direction, 10, 1, %xmm0, %xmm1, %xmm2, %xmm3, %xmm4, %xmm5
	store_pair	0, %ymm6, 0, 1
	times_x2	%ymm9, %ymm6
	store_pair	32, %ymm8, 2, 3
	times_x2	%ymm6, %ymm8
	store_pair	64, %ymm9, 4, 5
	/* A third times_x2 would make the chain of tweaks longer than the lap. */
	times_x		6, %ymm9, %ymm9
	add		$96, %rsi
	add		$96, %rdi
	sub		$96, %edx
	cmp		$96, %edx
	jae		3b

4:	cmp		$32, %edx
	jb		5f
	load_pair	0, %ymm6, 0, 1
	crypt		\direction, 10, 1, %xmm0, %xmm1
	store_pair	0, %ymm6, 0, 1
	vmovdqa		%ymm8, %ymm6
	vmovdqa		%ymm9, %ymm8
	add		$32, %rsi
	add		$32, %rdi
	sub		$32, %edx
	jmp		4b

5:	test		%edx, %edx
	jz		6f
	vpxor		(%rsi), %xmm6, %xmm0
	crypt		\direction, 10, 0, %xmm0
	vpxor		%xmm6, %xmm0, %xmm0
	vmovdqu		%xmm0, (%rdi)
6:	RET
.endm

	.text
SYM_FUNC_START(cpukey_aes128_xts_encrypt)
	xts		enc
SYM_FUNC_END(cpukey_aes128_xts_encrypt)

SYM_FUNC_START(cpukey_aes128_xts_decrypt)
	xts		dec
SYM_FUNC_END(cpukey_aes128_xts_decrypt)
