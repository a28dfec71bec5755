/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Moves a key between DR0-3 and the stage. A debug register can be reached
 * only through a general one.
 *
 *	DR0, DR1	xmm0, bytes 0-15 of the key
 *	DR2, DR3	xmm1, bytes 16-31
 *	rax		the word in transit, which an NMI clears (transit.h)
 */
#include "transit.h"

.macro load_half low, high, half
	mov		\low, %rax
	vmovq		%rax, \half
	mov		\high, %rax
	vpinsrq		$1, %rax, \half, \half
.endm

.macro save_half half, low, high
	vmovq		\half, %rax
	mov		%rax, \low
	vpextrq		$1, \half, %rax
	mov		%rax, \high
.endm

TRANSIT_BEGIN

TRANSIT_ROUTINE(cpukey_load_debug_registers)
	load_half	%dr0, %dr1, %xmm0
	load_half	%dr2, %dr3, %xmm1
TRANSIT_RETURN(cpukey_load_debug_registers)

TRANSIT_ROUTINE(cpukey_save_debug_registers)
	save_half	%xmm0, %dr0, %dr1
	save_half	%xmm1, %dr2, %dr3
TRANSIT_RETURN(cpukey_save_debug_registers)

TRANSIT_END
