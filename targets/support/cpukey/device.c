// SPDX-License-Identifier: GPL-2.0
/* /dev/cpukey, through which a key is entered. Its one name admits one target at a time. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include <asm/cpufeature.h>
#include <asm/fpu/api.h>

#include "cpukey.h"

#ifndef CONFIG_X86_KEY_REGISTERS
#error "this kernel would overwrite and print the key: it lacks CONFIG_X86_KEY_REGISTERS"
#endif
#ifdef CONFIG_PREEMPT_RT
#error "this kernel would sleep for locks while the key is in use: turn CONFIG_PREEMPT_RT off"
#endif

static const struct cpukey_target *target;
static DEFINE_MUTEX(entry_lock);
static bool ready;

static int enter(struct cpukey_entry __user *argument)
{
	u8 *derived __free(wiped) = NULL;
	struct cpukey_source source = {};
	struct cpukey_entry entry;
	int error;

	if (copy_from_user(&entry, argument, sizeof(entry)))
		return -EFAULT;
	if (!entry.length || entry.length > CPUKEY_MAX_KEY ||
	    entry.flags & ~(CPUKEY_FROM_CHANNEL | CPUKEY_MATCH_CHECK))
		return -EINVAL;

	if (!(entry.flags & CPUKEY_FROM_CHANNEL)) {
		derived = kzalloc(CPUKEY_MAX_KEY, GFP_KERNEL);
		error = derived ? cpukey_derive(&entry, derived) : -ENOMEM;
		if (error)
			return error;
	}

	source.length = entry.length;
	source.memory = derived;
	source.required = entry.flags & CPUKEY_MATCH_CHECK ? entry.check : NULL;
	source.check = entry.check;
	error = target->enter(entry.slot, &source);
	if (error)
		return error;
	return copy_to_user(argument, &entry, sizeof(entry)) ? -EFAULT : 0;
}

static long control(struct file *file, unsigned int command, unsigned long argument)
{
	int error;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;

	guard(mutex)(&entry_lock);
	if (!ready)
		return -ENODEV;
	switch (command) {
	case CPUKEY_ENTER:
		error = enter((struct cpukey_entry __user *)argument);
		cpukey_wipe_nmi_stacks();
		return error;
	case CPUKEY_FORGET:
		return cpukey_forget();
	default:
		return -ENOTTY;
	}
}

static ssize_t keyed_cpus_show(struct device *device, struct device_attribute *attribute, char *page)
{
	return cpumap_print_to_pagebuf(true, page, cpukey_keyed_cpus());
}
static DEVICE_ATTR_RO(keyed_cpus);

static struct attribute *cpukey_attrs[] = { &dev_attr_keyed_cpus.attr, NULL };
ATTRIBUTE_GROUPS(cpukey);

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = control,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "cpukey",
	.fops = &operations,
	.groups = cpukey_groups,
	.mode = 0600,
};

int cpukey_register(const struct cpukey_target *new_target)
{
	int error;

	if (!boot_cpu_has(X86_FEATURE_AES) || !boot_cpu_has(X86_FEATURE_AVX2) ||
	    !cpu_has_xfeatures(XFEATURE_MASK_SSE | XFEATURE_MASK_YMM, NULL)) {
		pr_err("this CPU lacks AES-NI or AVX2\n");
		return -ENODEV;
	}

	/* The name comes first: a second target must not touch the first one's registers. */
	guard(mutex)(&entry_lock);
	error = misc_register(&device);
	if (error)
		return error;
	error = cpukey_queue_init();
	if (error)
		goto drop_device;
	error = cpukey_holder_init(new_target);
	if (error)
		goto drop_queue;
	target = new_target;
	ready = true;
	return 0;

drop_queue:
	cpukey_queue_exit();
drop_device:
	misc_deregister(&device);
	return error;
}

void cpukey_unregister(void)
{
	guard(mutex)(&entry_lock);
	ready = false;
	cpukey_holder_exit();
	cpukey_queue_exit();
	misc_deregister(&device);
}
