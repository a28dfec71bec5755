/* SPDX-License-Identifier: GPL-2.0 */
/*
 * AES building blocks that keep every round key in registers.
 *
 * A key is "staged" when it lies in xmm0 (bytes 0-15) and xmm1 (bytes 16-31),
 * padded with zeros. `expand` walks its schedule and hands each round key to a
 * sink macro, which either uses it at once or keeps it for the rest of the
 * atomic section. Kept keys lie two to a YMM register, so that even AES-256
 * leaves half of the register file for data.
 *
 * Only the 128-bit forms of the AES instructions are used: QEMU 7.2 computes
 * the upper lane of the 256-bit forms wrongly.
 *
 *	xmm0, xmm1	the staged key; consumed by `expand`
 *	xmm2, xmm3	scratch during `expand`
 *	xmm7		scratch for a round key from an upper lane
 *	ymm15 - i/2	the kept key for the round that is i from the end: even in the
 *			lower lane, odd in the upper, so the first has a register alone
 */
#ifndef CPUKEY_AES_MACROS_H
#define CPUKEY_AES_MACROS_H

/*
 * SubWord by AESENCLAST: with one word in all four columns, ShiftRows changes
 * nothing. It is several times faster than AESKEYGENASSIST.
 */
.macro aes_constants
	.pushsection .rodata
	.balign 16
.Lrotated_word3:
	.fill 4, 4, 0x0c0f0e0d
.Lrotated_word1:
	.fill 4, 4, 0x04070605
.Lword3:
	.fill 4, 4, 0x0f0e0d0c
.Lround_constants:
	.irp constant, 0, 1, 2, 4, 8, 0x10, 0x20, 0x40, 0x80, 0x1b, 0x36
	.fill 4, 4, \constant
	.endr
	.popsection
.endm

/* The next four schedule words, in place in \words. Clobbers xmm2 and xmm3. */
.macro next_words words, source, selector, constant
	vpshufb		\selector(%rip), \source, %xmm2
	vaesenclast	.Lround_constants + 16 * (\constant)(%rip), %xmm2, %xmm2
	vpslldq		$4, \words, %xmm3
	vpxor		%xmm3, \words, \words
	vpslldq		$8, \words, %xmm3
	vpxor		%xmm3, \words, \words
	vpxor		%xmm2, \words, \words
.endm

.macro expand128 sink, key=%xmm0
	\sink		0, 10, \key
	.irp round, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
	next_words	\key, \key, .Lrotated_word3, \round
	\sink		\round, 10, \key
	.endr
.endm

/* Words 4 and 5 of an AES-192 step, in the lower half of xmm1. */
.macro next_pair
	vpshufd		$0xff, %xmm0, %xmm2
	vpslldq		$4, %xmm1, %xmm3
	vpxor		%xmm3, %xmm1, %xmm1
	vpxor		%xmm2, %xmm1, %xmm1
.endm

/* Two steps of six words make three round keys. */
.macro expand192 sink
	\sink		0, 12, %xmm0
	.irp lap, 0, 1, 2, 3
	next_words	%xmm0, %xmm1, .Lrotated_word1, (2*\lap+1)
	vpunpcklqdq	%xmm0, %xmm1, %xmm2
	\sink		(3*\lap+1), 12, %xmm2
	next_pair
	vpalignr	$8, %xmm0, %xmm1, %xmm2
	\sink		(3*\lap+2), 12, %xmm2
	next_words	%xmm0, %xmm1, .Lrotated_word1, (2*\lap+2)
	\sink		(3*\lap+3), 12, %xmm0
	next_pair
	.endr
.endm

.macro expand256 sink
	\sink		0, 14, %xmm0
	.irp lap, 1, 2, 3, 4, 5, 6, 7
	.if \lap > 1
	next_words	%xmm1, %xmm0, .Lword3, 0
	.endif
	\sink		(2*\lap-1), 14, %xmm1
	next_words	%xmm0, %xmm1, .Lrotated_word3, \lap
	\sink		(2*\lap), 14, %xmm0
	.endr
.endm

/* One round on each of \blocks. */
.macro round direction, index, rounds, key, blocks:vararg
	.irp block, \blocks
	.if (\index) == 0
	vpxor		\key, \block, \block
	.elseif (\index) == \rounds
	vaes\direction\()last \key, \block, \block
	.else
	vaes\direction	\key, \block, \block
	.endif
	.endr
.endm

/* Sink: encrypt xmm6 as the round keys go by. */
.macro encrypt_xmm6 index, rounds, key
	round		enc, \index, \rounds, \key, %xmm6
.endm

.macro keep place, key
	.irp home, 8, 9, 10, 11, 12, 13, 14, 15
	.if \home == 15 - (\place) / 2
	vinserti128	$((\place) % 2), \key, %ymm\home, %ymm\home
	.endif
	.endr
.endm

/* Sink: keep round keys for encryption. */
.macro keep_enc index, rounds, key
	keep		(\rounds-\index), \key
.endm

/* Sink: keep round keys for the equivalent inverse cipher. Clobbers xmm7. */
.macro keep_dec index, rounds, key
	.if (\index) == 0 || (\index) == \rounds
	keep		\index, \key
	.else
	vaesimc		\key, %xmm7
	keep		\index, %xmm7
	.endif
.endm

/* Run \blocks through the kept round keys, from round \first on. Clobbers xmm7. */
.macro crypt direction, rounds, first, blocks:vararg
	.set .Lround, \first
	.rept \rounds + 1 - \first
	.set .Lkept, \rounds - .Lround
	.irp home, 8, 9, 10, 11, 12, 13, 14, 15
	.if \home == 15 - .Lkept / 2
	.if .Lkept % 2
	vextracti128	$1, %ymm\home, %xmm7
	round		\direction, .Lround, \rounds, %xmm7, \blocks
	.else
	round		\direction, .Lround, \rounds, %xmm\home, \blocks
	.endif
	.endif
	.endr
	.set .Lround, .Lround + 1
	.endr
.endm

#endif
