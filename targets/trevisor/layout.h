/* SPDX-License-Identifier: GPL-2.0 */
/* The hypervisor's own memory, which manifest.py declares too. It is identity-mapped. */
#ifndef LAYOUT_H
#define LAYOUT_H

#define PAGE 4096

/* Real-mode code, and the place to which a system management interrupt jumps. */
#define LOW_START 0x30000
#define SMI_ENTRY 0x38000
#define LOW_END 0x40000

/* Below where programs are linked, so that an instruction's address says whose it is. */
#define IMAGE_START 0x200000
#define IMAGE_END 0x400000

#endif
