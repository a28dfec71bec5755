/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* What a CPU-bound target shares with user space: /dev/cpukey and the test channel. */
#ifndef CPUKEY_UAPI_H
#define CPUKEY_UAPI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define CPUKEY_MAX_KEY 32
#define CPUKEY_MAX_PASSPHRASE 512
#define CPUKEY_MIN_ITERATIONS 1000
#define CPUKEY_SALT_SIZE 16
#define CPUKEY_CHECK_SIZE 16

/*
 * The test channel is the fourth UART, which nothing opens. The guest sends the length
 * that it wants, and the host answers with CHANNEL_OFFER and the key, or with
 * any other byte to decline.
 */
#define CHANNEL_PORT 0x2e8
#define CHANNEL_OFFER 'K'

#define CPUKEY_FROM_CHANNEL 1 /* otherwise from the passphrase */
#define CPUKEY_MATCH_CHECK 2  /* refuse a key that does not give `check` */

struct cpukey_entry {
	__u32 flags;
	__u32 slot; /* 0 is the key in the registers; a target may have more */
	__u32 length;
	__u32 iterations;
	__u8 salt[CPUKEY_SALT_SIZE];
	__u8 check[CPUKEY_CHECK_SIZE]; /* on return, that of the key entered */
	__u64 passphrase;
	__u64 passphrase_length;
};

#define CPUKEY_ENTER _IOWR('k', 0x70, struct cpukey_entry)
#define CPUKEY_FORGET _IO('k', 0x71)

#endif
