/* SPDX-License-Identifier: GPL-2.0 */
/* The part of cpukey that needs no kernel: it brings a key to xmm0:xmm1, and on to DR0-3. */
#ifndef CPUKEY_STAGE_H
#define CPUKEY_STAGE_H

#ifdef __KERNEL__
#include <linux/delay.h>
#include <linux/io.h>
#include <linux/linkage.h>
#include <linux/string.h>
#else
#include "machine.h"
#endif

#include "cpukey-uapi.h"

/* What may be known of a key. It tells a right key from a wrong one and reveals neither. */
struct cpukey_identity {
	unsigned int length; /* 0 while there is no key */
	bool halves_equal;
	u8 check[CPUKEY_CHECK_SIZE];
};

/* A key on its way in. */
struct cpukey_source {
	unsigned int length;
	const u8 *memory;   /* CPUKEY_MAX_KEY bytes, or NULL for the test channel */
	const u8 *required; /* the check value that it must have, or NULL */
	u8 *check;	    /* receives its check value */
};

/* source.c, for use with interrupts off */
int cpukey_stage(const struct cpukey_source *source, struct cpukey_identity *identity);

/* stage.S and debug-registers.S */
asmlinkage void cpukey_stage_memory(const u8 key[CPUKEY_MAX_KEY]);
asmlinkage void cpukey_shift_in(u16 port);
asmlinkage void cpukey_encrypt_probe(u8 check[CPUKEY_CHECK_SIZE], unsigned int length);
asmlinkage bool cpukey_has_check(const u8 check[CPUKEY_CHECK_SIZE], unsigned int length);
asmlinkage bool cpukey_halves_equal(void);
asmlinkage void cpukey_wipe_registers(void);
asmlinkage void cpukey_wipe_stack(void);
asmlinkage void cpukey_load_debug_registers(void);
asmlinkage void cpukey_save_debug_registers(void);

#endif
