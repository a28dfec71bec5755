// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps track of which CPUs hold the key, through hotplug and sleep.
 *
 * A CPU's bit in `keyed` is changed only on that CPU, by the owner of its vector
 * registers, so no one else changes it while the CPU is pinned.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/cpu.h>
#include <linux/cpuhotplug.h>
#include <linux/mutex.h>
#include <linux/suspend.h>
#include <linux/syscore_ops.h>
#include <linux/workqueue.h>

#include <asm/fpu/api.h>
#include <asm/nmi.h>
#include <asm/simd.h>

#include "cpukey.h"

/* The syscore interface changed in the course of the 6.12 stable series. */
#ifdef HAVE_STRUCT_SYSCORE
#define SYSCORE_ARGUMENT void *unused
#define register_syscore_ops(operations) register_syscore(&core)
#define unregister_syscore_ops(operations) unregister_syscore(&core)
#else
#define SYSCORE_ARGUMENT void
#endif

extern const char cpukey_transit_start[], cpukey_transit_end[]; /* transit.h */

static const struct cpukey_target *target;
static struct cpumask keyed;
static bool last_copy_changed;
static enum cpuhp_state hotplug_state;
static bool snapshot_is_next;

static DEFINE_MUTEX(identity_lock);
static struct cpukey_identity identity;
static unsigned int users;
static bool is_shutting_down;

const struct cpumask *cpukey_keyed_cpus(void)
{
	return &keyed;
}

const struct cpukey_identity *cpukey_held(void)
{
	return &identity;
}

int cpukey_pin(void)
{
	if (READ_ONCE(last_copy_changed) && cpumask_empty(&keyed))
		return -EIO;
	if (!may_use_simd())
		return -EAGAIN;
	kernel_fpu_begin();
	if (cpumask_test_cpu(smp_processor_id(), &keyed))
		return 0;
	kernel_fpu_end();
	return -EAGAIN;
}

void cpukey_unpin(void)
{
	kernel_fpu_end();
}

noinline unsigned long cpukey_begin(void)
{
	unsigned long flags;

	local_irq_save(flags);
	target->load();
	return flags;
}

noinline void cpukey_end(unsigned long flags)
{
	cpukey_wipe_registers();
	local_irq_restore(flags);
}

static void drop_key(void)
{
	cpumask_clear_cpu(smp_processor_id(), &keyed);
	cpukey_wipe_registers();
	target->save();
}

noinline int cpukey_verify(void)
{
	if (likely(cpukey_has_check(identity.check, identity.length)))
		return 0;
	drop_key();
	if (cpumask_empty(&keyed))
		WRITE_ONCE(last_copy_changed, true);
	pr_err("a key register of CPU %d has changed, so its key is refused; enter it again\n",
	       smp_processor_id());
	return -EIO;
}

static long verify_this_cpu(void *unused)
{
	unsigned long flags;

	if (cpukey_pin())
		return 0;
	flags = cpukey_begin();
	cpukey_verify();
	cpukey_end(flags);
	cpukey_unpin();
	return 0;
}

static long wipe_this_cpu(void *unused)
{
	unsigned long flags;

	kernel_fpu_begin();
	local_irq_save(flags);
	drop_key();
	cpukey_wipe_nmi_stack(NULL);
	cpukey_end(flags);
	kernel_fpu_end();
	return 0;
}

/* Some registers accept a write and drop it, so a CPU counts only after a read-back. */
static bool confirm_this_cpu(void)
{
	unsigned long flags = cpukey_begin();
	bool intact = identity.length && cpukey_has_check(identity.check, identity.length);

	cpukey_end(flags);
	if (intact) {
		cpumask_set_cpu(smp_processor_id(), &keyed);
		WRITE_ONCE(last_copy_changed, false);
	}
	return intact;
}

static long install_on_this_cpu(void *source)
{
	unsigned long flags;
	int error;

	kernel_fpu_begin();
	local_irq_save(flags);
	error = cpukey_stage(source, &identity);
	if (!error)
		target->save();
	cpukey_end(flags);
	if (!error && !confirm_this_cpu())
		error = -EIO;
	kernel_fpu_end();

	if (error == -EIO)
		wipe_this_cpu(NULL);
	return error;
}

/* Each CPU takes its own copy from the source: handing one on would cross RAM. */
int cpukey_install(const struct cpukey_source *source)
{
	int cpu, error = 0;

	guard(mutex)(&identity_lock);
	if (is_shutting_down)
		return -ESHUTDOWN;
	cpus_read_lock();
	if (target->key_is_disposable && cpumask_empty(&keyed))
		identity.length = 0;
	for_each_online_cpu(cpu) {
		int outcome = work_on_cpu(cpu, install_on_this_cpu, (void *)source);

		error = error ?: outcome;
	}
	cpus_read_unlock();
	cpukey_retry_jobs();
	return error;
}

/* A CPU that is offline has no key: it was wiped on its way there. */
static void on_every_cpu(long (*action)(void *unused))
{
	int cpu;

	guard(cpus_read_lock)();
	for_each_online_cpu(cpu)
		work_on_cpu(cpu, action, NULL);
}

void cpukey_verify_all(void)
{
	on_every_cpu(verify_this_cpu);
}

int cpukey_forget(void)
{
	guard(mutex)(&identity_lock);
	if (users)
		return -EBUSY;
	on_every_cpu(wipe_this_cpu);
	identity.length = 0;
	if (target->forget)
		target->forget();
	return 0;
}

int cpukey_get(struct cpukey_identity *copy)
{
	guard(mutex)(&identity_lock);
	if (!identity.length)
		return -ENOKEY;
	*copy = identity;
	users++;
	return 0;
}

void cpukey_put(void)
{
	guard(mutex)(&identity_lock);
	users--;
}

static int cpu_going_offline(unsigned int cpu)
{
	bool holds_last_copy = cpumask_equal(&keyed, cpumask_of(cpu));

	/* Sleep loses the key anyway, and must not be held up. */
	if (holds_last_copy && !cpuhp_tasks_frozen) {
		pr_warn("CPU %u holds the only copy of the key and stays online\n", cpu);
		return -EBUSY;
	}
	wipe_this_cpu(NULL);
	cpukey_retry_jobs();
	return 0;
}

static int power_event(struct notifier_block *block, unsigned long event, void *unused)
{
	snapshot_is_next = event == PM_HIBERNATION_PREPARE;
	if (event == PM_POST_SUSPEND || event == PM_POST_HIBERNATION) {
		if (identity.length && cpumask_empty(&keyed))
			pr_notice("the key is gone; its work waits until it is entered again\n");
		cpukey_retry_jobs();
	}
	return NOTIFY_OK;
}

/*
 * Halt, power-off, reboot and kexec all come here after the last write to a disk.
 * Unlike in sleep, the other CPUs are still online, and so are the programs on them.
 */
static void shutting_down(SYSCORE_ARGUMENT)
{
	guard(mutex)(&identity_lock);
	is_shutting_down = true;
	on_every_cpu(wipe_this_cpu);
}

static int last_cpu_sleeping(SYSCORE_ARGUMENT)
{
	/*
	 * The image may be bound for swap under this very key, so the key outlives
	 * the snapshot, which does not include it, and is wiped at power-off.
	 */
	if (snapshot_is_next)
		cpumask_clear(&keyed);
	else
		wipe_this_cpu(NULL);
	snapshot_is_next = false;
	return 0;
}

static void first_cpu_waking(SYSCORE_ARGUMENT)
{
	kernel_fpu_begin();
	confirm_this_cpu();
	kernel_fpu_end();
	cpukey_retry_jobs();
}

static struct notifier_block power_notifier = { .notifier_call = power_event };

static struct syscore_ops core_operations = {
	.suspend = last_cpu_sleeping,
	.resume = first_cpu_waking,
	.shutdown = shutting_down,
};
#ifdef HAVE_STRUCT_SYSCORE
static struct syscore core = { .ops = &core_operations };
#endif

int cpukey_holder_init(const struct cpukey_target *new_target)
{
	int state;

	target = new_target;
	state = cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "cpukey", NULL, cpu_going_offline);
	if (state < 0)
		return state;
	hotplug_state = state;
	WRITE_ONCE(key_transit_start, (unsigned long)cpukey_transit_start);
	WRITE_ONCE(key_transit_size, cpukey_transit_end - cpukey_transit_start);
	register_pm_notifier(&power_notifier);
	register_syscore_ops(&core_operations);
	return 0;
}

void cpukey_holder_exit(void)
{
	WARN_ON(cpukey_forget());
	WRITE_ONCE(key_transit_size, 0);
	unregister_syscore_ops(&core_operations);
	unregister_pm_notifier(&power_notifier);
	cpuhp_remove_state_nocalls(hotplug_state);
}
