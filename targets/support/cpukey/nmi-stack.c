// SPDX-License-Identifier: GPL-2.0
/*
 * What an NMI saves stays on its own stack until the next one. That may be a secret
 * on its way in, through code that is not ours: the terminal's, netlink's or the RNG's.
 */
#include <linux/smp.h>

#include <asm/processor.h>

#include "cpukey.h"

/* No NMI is in progress while this runs, and one that interrupts it needs nothing of the last. */
void cpukey_wipe_nmi_stack(void *unused)
{
	void *top = (void *)this_cpu_read(cpu_tss_rw.x86_tss.ist[IST_INDEX_NMI]);

	memzero_explicit(top - EXCEPTION_STKSZ, EXCEPTION_STKSZ);
}

void cpukey_wipe_nmi_stacks(void)
{
	on_each_cpu(cpukey_wipe_nmi_stack, NULL, true);
}
