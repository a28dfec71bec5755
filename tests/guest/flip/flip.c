// SPDX-License-Identifier: GPL-2.0
/* Flips one bit of a key register, on the CPU that writes its name to the parameter. */
#include <linux/module.h>

#include <asm/msr.h>

/* One that holds a part of the key in an MTRR too. */
#define KEY_BIT 12

#define FLIP(name) \
	asm volatile("mov %%" name ", %%rax; btc %0, %%rax; mov %%rax, %%" name "; xor %%eax, %%eax" \
		     : : "i"(KEY_BIT) : "rax")

static int flip(const char *name, const struct kernel_param *unused)
{
	u32 msr;

	guard(irqsave)();
	if (sysfs_streq(name, "DR0"))
		FLIP("dr0");
	else if (sysfs_streq(name, "DR1"))
		FLIP("dr1");
	else if (sysfs_streq(name, "DR2"))
		FLIP("dr2");
	else if (sysfs_streq(name, "DR3"))
		FLIP("dr3");
	else if (sscanf(name, "MSR%x", &msr) == 1)
		asm volatile("rdmsr; btc %1, %%eax; wrmsr; xor %%eax, %%eax"
			     : : "c"(msr), "i"(KEY_BIT) : "rax", "rdx");
	else
		return -EINVAL;
	return 0;
}

static const struct kernel_param_ops operations = { .set = flip };
module_param_cb(name, &operations, NULL, 0200);
MODULE_DESCRIPTION("Changes a key register");
MODULE_LICENSE("GPL");
