/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What every CPU-bound target is built on: a key held in registers of each
 * CPU, the ways in for that key, and a queue for work that must wait for it.
 *
 * A key is only ever used like this:
 *
 *	error = cpukey_pin();		// nothing may sleep from here on
 *	if (error)
 *		return error;		// -EAGAIN: wait, or try another CPU
 *	flags = cpukey_begin();		// interrupts off, key in xmm0:xmm1
 *	error = cpukey_verify();
 *	if (!error)
 *		... assembly ...
 *	cpukey_end(flags);		// registers wiped, interrupts on
 *	cpukey_unpin();
 */
#ifndef CPUKEY_H
#define CPUKEY_H

#include <linux/list.h>
#include <linux/slab.h>
#include <linux/types.h>

#include "stage.h"

DEFINE_FREE(wiped, void *, kfree_sensitive(_T))

struct cpukey_target {
	/* Move a key between the stage and this CPU's key registers. */
	void (*load)(void);
	void (*save)(void);
	/* Both run one call at a time, and `forget` only while the key has no users. */
	int (*enter)(unsigned int slot, const struct cpukey_source *source);
	void (*forget)(void); /* optional */
	/* Once no CPU holds the key, any new one may take its place. */
	bool key_is_disposable;
};

/* device.c */
int cpukey_register(const struct cpukey_target *target);
void cpukey_unregister(void);

/* holder.c */
int cpukey_holder_init(const struct cpukey_target *target);
void cpukey_holder_exit(void);
int cpukey_install(const struct cpukey_source *source);
int cpukey_forget(void);
void cpukey_verify_all(void);
/* While it has users, the key can be entered again but not forgotten. */
int cpukey_get(struct cpukey_identity *identity);
void cpukey_put(void);
/* Only on a pinned CPU, where it cannot change. */
const struct cpukey_identity *cpukey_held(void);
const struct cpumask *cpukey_keyed_cpus(void);
/* Gives -EIO if the last copy of the key has changed, until the key is entered again. */
int cpukey_pin(void);
void cpukey_unpin(void);
unsigned long cpukey_begin(void);
/* Gives -EIO, and takes the key from this CPU, if it is not the one that was entered. */
int cpukey_verify(void);
void cpukey_end(unsigned long flags);

/* queue.c */
struct cpukey_job {
	struct list_head link;
	/* Returns false, having changed nothing, if it needs a key that is not here. */
	bool (*attempt)(struct cpukey_job *job);
	/* Called only if the job had to wait. */
	void (*finish)(struct cpukey_job *job);
};

int cpukey_queue_init(void);
void cpukey_queue_exit(void);
/* Returns true if the job ran at once. */
bool cpukey_submit(struct cpukey_job *job);
/* Returns true if the job was still waiting, and now never runs. May sleep. */
bool cpukey_cancel(struct cpukey_job *job);
void cpukey_retry_jobs(void);

/* nmi-stack.c: this CPU's, or those of all that are online */
void cpukey_wipe_nmi_stack(void *unused);
void cpukey_wipe_nmi_stacks(void);

/* kdf.c */
int cpukey_derive(const struct cpukey_entry *entry, u8 key[CPUKEY_MAX_KEY]);

#endif
