// SPDX-License-Identifier: GPL-2.0
/*
 * Opens and closes dm-crypt volumes. Unlike dmsetup behind a shell, it leaves
 * no copy of a key, so any that is found belongs to the kernel.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <linux/fs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "channel.h"

#define USAGE "usage: volume open NAME DEVICE CIPHER HEX-KEY|channel:BYTES [SECTOR-SIZE]\n" \
	      "       volume close NAME"

static struct {
	struct dm_ioctl header;
	struct dm_target_spec target;
	char table[1024];
} request;

static void command(unsigned long code, const char *name)
{
	int control = open("/dev/mapper/control", O_RDWR);

	request.header = (struct dm_ioctl){
		.version = { DM_VERSION_MAJOR },
		.data_size = sizeof(request),
		.data_start = sizeof(request.header),
		.target_count = code == DM_TABLE_LOAD,
		.flags = DM_SECURE_DATA_FLAG,
	};
	snprintf(request.header.name, sizeof(request.header.name), "%s", name);
	int failed = ioctl(control, code, &request);

	explicit_bzero(request.table, sizeof(request.table));
	close(control);
	if (failed && code == DM_TABLE_LOAD) {
		warn("%s: the kernel refused the cipher or its key", name);
		command(DM_DEV_REMOVE, name);
		exit(1);
	}
	if (failed)
		err(1, "%s", name);
}

/* Byte by byte: libc would carry the text through vector registers. */
static char *receive_key(volatile char *text, int length)
{
	volatile unsigned char key[2 * CPUKEY_MAX_KEY];

	if (length < 1 || length > (int)sizeof(key))
		errx(2, USAGE);
	read_channel(key, length);
	for (int i = 0; i < length; i++) {
		*text++ = "0123456789abcdef"[key[i] >> 4];
		*text++ = "0123456789abcdef"[key[i] & 15];
		key[i] = 0;
	}
	return (char *)text;
}

static void open_volume(const char *name, const char *path, const char *device, const char *cipher,
			const char *key, int sector_size)
{
	char *end = request.table;
	uint64_t bytes;
	int length;

	if (ioctl(open(device, O_RDONLY), BLKGETSIZE64, &bytes))
		err(1, "%s", device);
	if (strlen(device) + strlen(cipher) + strlen(key) > sizeof(request.table) / 2)
		errx(2, "an argument is too long");
	command(DM_DEV_CREATE, name);
	dev_t number = request.header.dev;

	request.target = (struct dm_target_spec){ .length = bytes / 512, .target_type = "crypt" };
	end += sprintf(end, "%s ", cipher);
	if (sscanf(key, "channel:%d", &length) == 1)
		end = receive_key(end, length);
	else
		end += sprintf(end, "%s", key);
	/* same_cpu_crypt lets a workload choose the CPU that encrypts. */
	sprintf(end, " 0 %s 0 3 same_cpu_crypt sector_size:%d iv_large_sectors", device, sector_size);
	command(DM_TABLE_LOAD, name);
	command(DM_DEV_SUSPEND, name);
	if (mknod(path, S_IFBLK | 0600, number))
		err(1, "%s", path);
}

int main(int count, char **words)
{
	char *path;

	if (count < 3 || asprintf(&path, "/dev/mapper/%s", words[2]) < 0)
		errx(2, USAGE);
	if (!strcmp(words[1], "open") && (count == 6 || count == 7)) {
		open_volume(words[2], path, words[3], words[4], words[5],
			    count == 7 ? atoi(words[6]) : 512);
	} else if (!strcmp(words[1], "close") && count == 3) {
		command(DM_DEV_REMOVE, words[2]);
		unlink(path);
	} else {
		errx(2, USAGE);
	}
	return 0;
}
