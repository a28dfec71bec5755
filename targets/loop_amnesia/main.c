// SPDX-License-Identifier: GPL-2.0
/*
 * Loop-Amnesia (Simmons, 2011): a master key in MSRs, and any number of volume
 * keys in RAM, wrapped under it.
 *
 * Slot 0 is the master. Every other slot is a volume key, which a cipher
 * selects with the first four bytes of its dummy key, big-endian. A sleep takes
 * the master, so each volume waits until its key is wrapped under the next one.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <crypto/aes.h>
#include <linux/cpu.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/unaligned.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include <asm/fpu/api.h>

#include "amnesia.h"
#include "cipher.h"

struct volume_key {
	struct cpukey_identity identity;
	u8 wrapped[CPUKEY_MAX_KEY];
	u64 wrapped_under; /* master_tag() at the time */
};

struct wrapping {
	struct volume_key *key;
	const struct cpukey_source *source;
};

static DEFINE_XARRAY(volume_keys);
static const struct bank *bank;

/* Reads back as the bank in use. */
static char msrs[20];
module_param_string(msrs, msrs, sizeof(msrs), 0444);
MODULE_PARM_DESC(msrs, "intel-counters, amd-counters or spare-mtrrs; default: the first that works");

static void load_master(void)
{
	bank->load(bank->msrs);
}

static void save_master(void)
{
	bank->save(bank->msrs);
}

static u64 master_tag(void)
{
	return get_unaligned_le64(cpukey_held()->check);
}

/* The only time that a master is in RAM, since the CPUs have no other way to share it. */
static int make_master(void)
{
	u8 *master __free(wiped) = kzalloc(CPUKEY_MAX_KEY, GFP_KERNEL);
	u8 check[CPUKEY_CHECK_SIZE];
	struct cpukey_source source = { .length = MASTER_SIZE, .memory = master, .check = check };
	unsigned long flags;
	int error = master ? wait_for_random_bytes() : -ENOMEM;

	if (error)
		return error;
	kernel_fpu_begin();
	local_irq_save(flags);
	get_random_bytes(master, MASTER_SIZE);
	cpukey_wipe_stack();
	cpukey_end(flags);
	kernel_fpu_end();
	return cpukey_install(&source);
}

static long wrap_on_this_cpu(void *argument)
{
	struct wrapping *job = argument;
	unsigned long flags;
	int error = cpukey_pin();

	if (error)
		return error;
	flags = cpukey_begin();
	error = cpukey_verify();
	if (!error) {
		amnesia_prepare_wrap();
		error = cpukey_stage(job->source, &job->key->identity);
	}
	if (!error) {
		amnesia_wrap(job->key->wrapped);
		smp_store_release(&job->key->wrapped_under, master_tag());
	}
	cpukey_end(flags);
	cpukey_unpin();
	return error;
}

static int wrap(struct volume_key *key, const struct cpukey_source *source)
{
	struct wrapping job = { key, source };
	unsigned int cpu;

	guard(cpus_read_lock)();
	cpu = cpumask_any(cpukey_keyed_cpus());
	return cpu < nr_cpu_ids ? work_on_cpu(cpu, wrap_on_this_cpu, &job) : -EAGAIN;
}

static int enter_volume_key(unsigned int slot, const struct cpukey_source *source)
{
	struct volume_key *key = xa_load(&volume_keys, slot);
	int error = cpumask_empty(cpukey_keyed_cpus()) ? make_master() : 0;

	if (error)
		return error;
	if (key) {
		error = wrap(key, source);
		cpukey_retry_jobs();
		return error;
	}

	key = kzalloc(sizeof(*key), GFP_KERNEL);
	if (!key)
		return -ENOMEM;
	error = wrap(key, source) ?: xa_insert(&volume_keys, slot, key, GFP_KERNEL);
	if (error)
		kfree_sensitive(key);
	return error;
}

static int enter(unsigned int slot, const struct cpukey_source *source)
{
	/* A master that has changed on every CPU is lost, and another must take its place. */
	cpukey_verify_all();
	if (!slot)
		return source->length == MASTER_SIZE ? cpukey_install(source) : -EINVAL;
	return aes_check_keylen(source->length) ?: enter_volume_key(slot, source);
}

static void forget_volume_keys(void)
{
	struct volume_key *key;
	unsigned long slot;

	xa_for_each(&volume_keys, slot, key)
		kfree_sensitive(key);
	xa_destroy(&volume_keys);
}

static void *select_volume_key(const u8 *dummy, const struct cpukey_identity *master,
			       struct cpukey_identity *selected)
{
	struct volume_key *key = xa_load(&volume_keys, get_unaligned_be32(dummy));

	if (!key)
		return ERR_PTR(-ENOKEY);
	*selected = key->identity;
	return key;
}

static bool is_wrapped_under_this_master(void *handle)
{
	struct volume_key *key = handle;

	return smp_load_acquire(&key->wrapped_under) == master_tag();
}

static void unwrap(void *handle)
{
	struct volume_key *key = handle;

	amnesia_unwrap(key->wrapped);
}

static const struct cpukey_target target = {
	.load = load_master,
	.save = save_master,
	.enter = enter,
	.forget = forget_volume_keys,
	.key_is_disposable = true,
};

static const struct cpukey_cipher cipher = {
	.name = "amnesia",
	.select = select_volume_key,
	.available = is_wrapped_under_this_master,
	.stage = unwrap,
};

static int __init amnesia_init(void)
{
	bank = amnesia_find_bank(msrs);
	if (!bank) {
		pr_err("no MSRs hold a value here, so there is nowhere to keep the master key\n");
		return -ENODEV;
	}
	strscpy(msrs, bank->name);
	return cpukey_register_cipher(&target, &cipher);
}

static void __exit amnesia_exit(void)
{
	cpukey_unregister_cipher();
}

module_init(amnesia_init);
module_exit(amnesia_exit);
MODULE_DESCRIPTION("AES with volume keys wrapped under a master key in MSRs");
MODULE_LICENSE("GPL");
