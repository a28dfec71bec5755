// SPDX-License-Identifier: GPL-2.0
/* Work that met no key waits here for a CPU that has one. */
#include <linux/cpumask.h>
#include <linux/mutex.h>
#include <linux/percpu.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>

#include "cpukey.h"

static struct workqueue_struct *workqueue;
/* One per CPU: a work item that is still running cannot be queued elsewhere. */
static DEFINE_PER_CPU(struct work_struct, retries);
/* Held while jobs are off the list, so that a later retry or a cancel sees them all. */
static DEFINE_MUTEX(retry_lock);
static DEFINE_SPINLOCK(waiting_lock);
static LIST_HEAD(waiting);

void cpukey_retry_jobs(void)
{
	unsigned int cpu = cpumask_any_distribute(cpukey_keyed_cpus());

	if (cpu < nr_cpu_ids)
		queue_work_on(cpu, workqueue, per_cpu_ptr(&retries, cpu));
}

static void retry(struct work_struct *work)
{
	struct cpukey_job *job, *next;
	LIST_HEAD(batch);

	guard(mutex)(&retry_lock);
	scoped_guard(spinlock_irqsave, &waiting_lock)
		list_splice_init(&waiting, &batch);

	list_for_each_entry_safe(job, next, &batch, link) {
		if (job->attempt(job)) {
			list_del_init(&job->link);
			/* Crypto API completions expect to run as a softirq would. */
			local_bh_disable();
			job->finish(job);
			local_bh_enable();
		}
		cond_resched();
	}

	scoped_guard(spinlock_irqsave, &waiting_lock)
		list_splice(&batch, &waiting);
	/* Hotplug can move this work to a CPU that has no key. */
	if (!cpumask_test_cpu(raw_smp_processor_id(), cpukey_keyed_cpus()))
		cpukey_retry_jobs();
}

bool cpukey_submit(struct cpukey_job *job)
{
	if (job->attempt(job))
		return true;
	scoped_guard(spinlock_irqsave, &waiting_lock)
		list_add_tail(&job->link, &waiting);
	cpukey_retry_jobs();
	return false;
}

bool cpukey_cancel(struct cpukey_job *job)
{
	guard(mutex)(&retry_lock);
	guard(spinlock_irqsave)(&waiting_lock);
	if (list_empty(&job->link))
		return false;
	list_del_init(&job->link);
	return true;
}

int cpukey_queue_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		INIT_WORK(per_cpu_ptr(&retries, cpu), retry);
	workqueue = alloc_workqueue("cpukey", WQ_MEM_RECLAIM | WQ_CPU_INTENSIVE, 0);
	return workqueue ? 0 : -ENOMEM;
}

void cpukey_queue_exit(void)
{
	destroy_workqueue(workqueue);
}
