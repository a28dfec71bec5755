/* SPDX-License-Identifier: MIT */
/*
 * Start-up, and the ways into and out of a process.
 *
 * The kernel runs in supervisor mode with interrupts off, on one stack. To it, a process is a
 * function: `resume` loads the registers from a control block, and returns once an exception has
 * saved them there again. Only heap calls go back to the process without that.
 *
 * While a process runs:
 *   sp (supervisor)  points at the control block's address, above which is the frame of `resume`
 * In `suspend`:
 *   lr               why the process stopped
 *   r0               the control block
 */
#include "calls.h"
#include "entry.h"

	.syntax unified
	.arm

/* Pushes the process's pc and cpsr on the kernel's stack. Clobbers lr. */
.macro	leave_process
	srsdb	sp!, #MODE_KERNEL
	cps	#MODE_KERNEL
.endm

/* Clobbers r2 and r3. */
.macro	note_time variable
	ldr	r2, =CLOCK_COUNT
	ldr	r3, [r2]
	mvn	r3, r3
	ldr	r2, =\variable
	str	r3, [r2]
.endm

.macro	stop_because reason
	mov	lr, #\reason
	b	suspend
.endm

	.section .vectors, "ax"
	.global	reset
	b	reset
	b	fault		/* undefined instruction */
	b	system_call
	b	fault		/* prefetch abort */
	b	fault		/* data abort */
	b	fault
	b	interrupt
	b	fault		/* fast interrupt */

reset:
	cpsid	if, #MODE_KERNEL
	ldr	sp, =kernel_stack_top
	mov	r0, #0xf << 20		/* CPACR: processes may use the VFP */
	mcr	p15, 0, r0, c1, c0, 2
	isb
	mov	r0, #1 << 30
	vmsr	fpexc, r0

	ldr	r0, =bss_start
	ldr	r1, =bss_end
	mov	r2, #0
1:	str	r2, [r0], #4
	cmp	r0, r1
	blo	1b
	b	serve

/* int resume(struct control_block *saved) */
	.global	resume
	.type	resume, %function
resume:
	push	{r0, r4-r11, lr}
	ldr	r1, [r0, #SAVED_FPSCR]
	vmsr	fpscr, r1
	add	r1, r0, #SAVED_VFP
	vldm	r1, {d0-d15}
	add	lr, r0, #SAVED_PC
	note_time resumed_at
	ldm	r0, {r0-r14}^
	rfeia	lr

interrupt:
	sub	lr, lr, #4
	leave_process
	stop_because PREEMPTED

system_call:
	leave_process
	cmp	r0, #CALL_WAIT
	beq	wait
	bl	heap_call
	cmp	r0, #0
	beq	refused
	/* The cipher's working values are no business of the process. */
	mov	r1, #0
	mov	r2, #0
	mov	r3, #0
	mov	r12, #0
	rfeia	sp!
wait:
	stop_because WAITING

fault:
	leave_process
	ldr	lr, [sp, #4]
	and	lr, lr, #0x1f
	cmp	lr, #MODE_USER
	bne	panic
refused:
	stop_because FAULTED

suspend:
	push	{r0}
	ldr	r0, [sp, #12]
	stmib	r0, {r1-r14}^
	pop	{r1-r3}
	str	r1, [r0]
	strd	r2, r3, [r0, #SAVED_PC]
	note_time stopped_at
	vmrs	r1, fpscr
	str	r1, [r0, #SAVED_FPSCR]
	add	r1, r0, #SAVED_VFP
	vstm	r1, {d0-d15}
	mov	r0, lr
	pop	{r1, r4-r11, pc}
