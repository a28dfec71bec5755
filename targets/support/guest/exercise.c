// SPDX-License-Identifier: GPL-2.0
/*
 * Real I/O that the host can predict: the 64-bit word at index i of a device
 * is SEED + i. Lap n writes the n-th region, and reads back regions 0 to n.
 * Successive chunks go through each CPU in turn, and past the page cache.
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHUNK (16 * 1024)
#define REGION (4 * CHUNK)
#define WORDS (CHUNK / sizeof(uint64_t))

static uint64_t chunk[WORDS] __attribute__((aligned(4096)));
static cpu_set_t allowed;

static void move_to_next_cpu(void)
{
	static int cpu;
	cpu_set_t one;

	do
		cpu = (cpu + 1) % CPU_SETSIZE;
	while (!CPU_ISSET(cpu, &allowed));
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	if (sched_setaffinity(0, sizeof(one), &one))
		err(1, "CPU %d", cpu);
}

static void run_lap(const char *path, uint64_t seed, off_t lap)
{
	int device = open(path, O_RDWR | O_DIRECT);

	if (device < 0)
		err(1, "%s", path);
	for (off_t at = lap * REGION; at < (lap + 1) * REGION; at += CHUNK) {
		move_to_next_cpu();
		for (size_t i = 0; i < WORDS; i++)
			chunk[i] = seed + at / sizeof(uint64_t) + i;
		if (pwrite(device, chunk, CHUNK, at) != CHUNK)
			err(1, "writing %s", path);
	}
	if (fdatasync(device))
		err(1, "writing %s", path);
	/* One step out of phase, so that a chunk is read on another CPU than wrote it. */
	move_to_next_cpu();
	for (off_t at = 0; at < (lap + 1) * REGION; at += CHUNK) {
		move_to_next_cpu();
		if (pread(device, chunk, CHUNK, at) != CHUNK)
			err(1, "reading %s", path);
		for (size_t i = 0; i < WORDS; i++)
			if (chunk[i] != seed + at / sizeof(uint64_t) + i)
				errx(1, "%s: wrong data in the chunk at %jd", path, (intmax_t)at);
	}
	close(device);
}

int main(int count, char **words)
{
	if (count < 5 || (strcmp(words[1], "once") && strcmp(words[1], "forever")))
		errx(2, "usage: exercise once|forever SEED LAP DEVICE...");
	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		err(1, "CPU affinity");
	do {
		for (int i = 4; i < count; i++)
			run_lap(words[i], strtoull(words[2], NULL, 0), atol(words[3]));
		dprintf(STDOUT_FILENO, "done\n");
	} while (!strcmp(words[1], "forever"));
	return 0;
}
