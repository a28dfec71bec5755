/* SPDX-License-Identifier: MIT */
/* What entry.S and the rest of the kernel agree on. */

#define MODE_USER 0x10
#define MODE_KERNEL 0x13

/*
 * A write of CLOCK_LATCH here puts the time in the next word. QEMU gives it in nanoseconds, and so
 * in instructions. The paper's cycle counter is missing from the Cortex-A8 of QEMU 7.2.
 */
#define CLOCK_CONTROL 0x01c20ca0
#define CLOCK_LATCH 2

/* Why a process stopped running. */
#define PREEMPTED 0
#define WAITING 1
#define FAULTED 2

/* Offsets in struct control_block. */
#define SAVED_PC 60
#define SAVED_FPSCR 68
#define SAVED_VFP 72
