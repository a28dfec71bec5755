// SPDX-License-Identifier: GPL-2.0
/*
 * Runs a list of operations through a cipher of the kernel's crypto API.
 * They are read from DISK, and each result replaces its input there.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "af-alg.h"
#include "cpukey-uapi.h"

struct operation {
	uint32_t length; /* 0 ends the list */
	uint32_t new_key_length; /* 0 keeps the key; otherwise it comes from the test channel */
	uint32_t direction;
	uint8_t iv[16];
};

static int open_cipher(const char *name, int key_device, uint32_t slot, uint32_t key_length)
{
	struct cpukey_entry entry = { .flags = CPUKEY_FROM_CHANNEL, .slot = slot, .length = key_length };

	if (ioctl(key_device, CPUKEY_FORGET) || ioctl(key_device, CPUKEY_ENTER, &entry))
		err(1, "entering the key");
	return open_session(name, slot, key_length);
}

int main(int count, char **words)
{
	static uint8_t buffer[1 << 16];
	/* Off any boundary, so that long inputs have blocks that straddle pages. */
	uint8_t *data = buffer + 7;
	struct operation operation;
	int session = -1;

	if (count != 4)
		errx(2, "usage: vectors DISK CIPHER SLOT");
	int disk = open(words[1], O_RDWR), key_device = open("/dev/cpukey", O_RDWR);

	while (read(disk, &operation, sizeof(operation)) == sizeof(operation) && operation.length) {
		if (operation.new_key_length) {
			close(session);
			session = open_cipher(words[2], key_device, atoi(words[3]),
					      operation.new_key_length);
		}
		if (pread(disk, data, operation.length, lseek(disk, 0, SEEK_CUR)) != operation.length)
			err(1, "%s", words[1]);
		crypt_in_place(session, operation.direction, operation.iv, data, operation.length);
		if (write(disk, data, operation.length) != operation.length)
			err(1, "%s", words[1]);
	}
	return fsync(disk);
}
