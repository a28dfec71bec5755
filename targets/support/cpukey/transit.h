/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Frames the only code in which a held key is in a general register.
 *
 * An NMI saves the general registers to RAM. If it interrupts one of these
 * routines, the patched kernel first clears rax and rdx, and afterwards starts
 * the routine again. So a routine keeps key material in no other general
 * register, changes neither its arguments nor the stack, and fits in 256 bytes.
 * A module has exactly one such block.
 */
#ifndef CPUKEY_TRANSIT_H
#define CPUKEY_TRANSIT_H

#include <linux/linkage.h>

#define TRANSIT_ALIGN .balign 256, 0xcc

#define TRANSIT_BEGIN .text; TRANSIT_ALIGN; .globl cpukey_transit_start; cpukey_transit_start:
#define TRANSIT_END .globl cpukey_transit_end; cpukey_transit_end:

/* No padding before the symbol, which must be the restart point itself. */
#define TRANSIT_ROUTINE(name) SYM_START(name, SYM_L_GLOBAL, SYM_A_NONE)

/* .org pads to the next routine, and fails the build if this one is too long. */
#define TRANSIT_RETURN(name)	\
	xor %eax, %eax;		\
	xor %edx, %edx;		\
	RET;			\
	SYM_FUNC_END(name);	\
	.org name + 256, 0xcc

#endif
