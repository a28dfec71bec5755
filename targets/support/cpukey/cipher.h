/* SPDX-License-Identifier: GPL-2.0 */
/* cbc(NAME) and xts(NAME) for the crypto API, over a key that a target stages. */
#ifndef CPUKEY_CIPHER_H
#define CPUKEY_CIPHER_H

#include "cpukey.h"

struct cpukey_cipher {
	const char *name;
	/*
	 * The crypto API's key is a dummy. This says which real key it stands for,
	 * and returns a handle for the calls below, or an error pointer.
	 */
	void *(*select)(const u8 *dummy, const struct cpukey_identity *held,
			struct cpukey_identity *selected);
	/* Optional, on a pinned CPU: whether that key can be had now. */
	bool (*available)(void *handle);
	/* Optional, in an atomic section: replace the staged register key with that key. */
	void (*stage)(void *handle);
};

/* Registers the target too. */
int cpukey_register_cipher(const struct cpukey_target *target, const struct cpukey_cipher *cipher);
void cpukey_unregister_cipher(void);

#endif
