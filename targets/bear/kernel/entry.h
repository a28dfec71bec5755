/* SPDX-License-Identifier: MIT */
/* What entry.S and the rest of the kernel agree on. */

#define MODE_USER 0x10
#define MODE_KERNEL 0x13

/*
 * Timer 1 counts down here at 1 GHz, and so once for each instruction: see manifest.py. It stands
 * in for the paper's cycle counter, which the Cortex-A8 of QEMU 7.2 lacks.
 */
#define CLOCK_COUNT 0x01c20c28

/* Why a process stopped running. */
#define PREEMPTED 0
#define WAITING 1
#define FAULTED 2

/* Offsets in struct control_block. */
#define SAVED_PC 60
#define SAVED_FPSCR 68
#define SAVED_VFP 72
