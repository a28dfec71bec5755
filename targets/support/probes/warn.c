// SPDX-License-Identifier: GPL-2.0
/* Lets any user provoke a WARN, as an ordinary kernel bug would, by writing to /proc/warn. */
#include <linux/module.h>
#include <linux/proc_fs.h>

static ssize_t provoke(struct file *file, const char __user *text, size_t length, loff_t *position)
{
	WARN(true, "provoked\n");
	return length;
}

static const struct proc_ops operations = { .proc_write = provoke };

static int __init warn_init(void)
{
	return proc_create("warn", 0222, NULL, &operations) ? 0 : -ENOMEM;
}

module_init(warn_init);
MODULE_DESCRIPTION("Provokes a kernel warning on request");
MODULE_LICENSE("GPL");
