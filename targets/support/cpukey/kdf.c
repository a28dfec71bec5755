// SPDX-License-Identifier: GPL-2.0
/*
 * PBKDF2-HMAC-SHA256 (RFC 8018), for at most one block of output.
 *
 * C only lays out the blocks. All that is secret in them is read and written by
 * sha256.S, out of an NMI's sight, in short stretches with interrupts off.
 */
#include <crypto/hmac.h>
#include <crypto/sha2.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/unaligned.h>

#include <asm/fpu/api.h>

#include "cpukey.h"

#define ITERATIONS_PER_STRETCH 4
#define BLOCK SHA256_BLOCK_SIZE
#define DIGEST SHA256_DIGEST_SIZE

asmlinkage void cpukey_sha256_block(u8 new[DIGEST], const u8 old[DIGEST], const u8 block[BLOCK]);
asmlinkage void cpukey_xor_digest(u8 to[DIGEST], const u8 from[DIGEST]);

static const __be32 initial_words[] = {
	cpu_to_be32(SHA256_H0), cpu_to_be32(SHA256_H1), cpu_to_be32(SHA256_H2), cpu_to_be32(SHA256_H3),
	cpu_to_be32(SHA256_H4), cpu_to_be32(SHA256_H5), cpu_to_be32(SHA256_H6), cpu_to_be32(SHA256_H7),
};
static const u8 *const initial_state = (const u8 *)initial_words;

struct derivation {
	const struct cpukey_entry *entry;
	u8 *key;
	unsigned int done;
	u8 passphrase[CPUKEY_MAX_PASSPHRASE + BLOCK]; /* with room for its padding */
	u8 pad[BLOCK];
	u8 inner[DIGEST], outer[DIGEST]; /* the states after each pad */
	u8 salt[BLOCK], link[BLOCK];
};

/* `message` is zero past its length, and follows so many `earlier` bytes. Returns its new length. */
static size_t add_padding(u8 *message, size_t length, size_t earlier)
{
	size_t padded = round_up(length + 1 + sizeof(u64), BLOCK);

	message[length] = 0x80;
	put_unaligned_be64(8 * (earlier + length), message + padded - sizeof(u64));
	return padded;
}

static void shorten_passphrase(struct derivation *d)
{
	size_t length = add_padding(d->passphrase, d->entry->passphrase_length, 0);

	for (size_t at = 0; at < length; at += BLOCK)
		cpukey_sha256_block(d->passphrase, at ? d->passphrase : initial_state,
				    d->passphrase + at);
	memset(d->passphrase + DIGEST, 0, BLOCK - DIGEST);
}

static void absorb_pad(struct derivation *d, u8 *state, u8 mask)
{
	memset(d->pad, mask, BLOCK);
	cpukey_xor_digest(d->pad, d->passphrase);
	cpukey_xor_digest(d->pad + DIGEST, d->passphrase + DIGEST);
	cpukey_sha256_block(state, initial_state, d->pad);
}

static void add_link(struct derivation *d, const u8 *message)
{
	cpukey_sha256_block(d->link, d->inner, message);
	cpukey_sha256_block(d->link, d->outer, d->link);
	cpukey_xor_digest(d->key, d->link);
	d->done++;
}

static noinline void first_iteration(struct derivation *d)
{
	if (d->entry->passphrase_length > BLOCK)
		shorten_passphrase(d);
	absorb_pad(d, d->inner, HMAC_IPAD_VALUE);
	absorb_pad(d, d->outer, HMAC_OPAD_VALUE);

	memcpy(d->salt, d->entry->salt, CPUKEY_SALT_SIZE);
	put_unaligned_be32(1, d->salt + CPUKEY_SALT_SIZE);
	add_padding(d->salt, CPUKEY_SALT_SIZE + sizeof(u32), BLOCK);
	add_padding(d->link, DIGEST, BLOCK);
	add_link(d, d->salt);
}

static noinline void more_iterations(struct derivation *d)
{
	for (int i = 0; i < ITERATIONS_PER_STRETCH && d->done < d->entry->iterations; i++)
		add_link(d, d->link);
}

static void run_stretch(void (*stretch)(struct derivation *), struct derivation *d)
{
	unsigned long flags;

	kernel_fpu_begin();
	local_irq_save(flags);
	stretch(d);
	cpukey_end(flags);
	kernel_fpu_end();
}

/* `key` must be zero beforehand, and the caller wipes it whatever the outcome. */
int cpukey_derive(const struct cpukey_entry *entry, u8 key[CPUKEY_MAX_KEY])
{
	struct derivation *d __free(wiped) = NULL;

	if (!entry->passphrase_length || entry->passphrase_length > CPUKEY_MAX_PASSPHRASE ||
	    entry->iterations < CPUKEY_MIN_ITERATIONS)
		return -EINVAL;
	d = kzalloc(sizeof(*d), GFP_KERNEL);
	if (!d)
		return -ENOMEM;
	d->entry = entry;
	d->key = key;

	/* Byte by byte, so that an interrupt finds at most one of them in a register. */
	for (size_t i = 0; i < entry->passphrase_length; i++)
		if (get_user(d->passphrase[i], (u8 __user *)u64_to_user_ptr(entry->passphrase) + i))
			return -EFAULT;

	run_stretch(first_iteration, d);
	while (d->done < entry->iterations) {
		if (fatal_signal_pending(current))
			return -EINTR;
		run_stretch(more_iterations, d);
		cond_resched();
	}
	memset(key + entry->length, 0, CPUKEY_MAX_KEY - entry->length);
	return 0;
}
