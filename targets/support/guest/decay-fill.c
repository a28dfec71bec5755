// SPDX-License-Identifier: GPL-2.0
/*
 * Fills free RAM with the pattern that `keytrace decay measure` looks for, and
 * holds it until it is killed or the power goes. It does what `keytrace decay
 * fill` does, on a system without Python.
 *
 * The pattern is 17 pages of SplitMix64 output, little-endian, over and over.
 */
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define CYCLE_WORDS (17 * 4096 / 8)

static uint64_t pattern_word(uint64_t seed, uint64_t index)
{
	uint64_t state = seed + (index + 1) * 0x9e3779b97f4a7c15;

	state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9;
	state = (state ^ state >> 27) * 0x94d049bb133111eb;
	return htole64(state ^ state >> 31);
}

/* What is available, less room for page tables and for the system to go on running. */
static uint64_t fillable_mib(void)
{
	FILE *meminfo = fopen("/proc/meminfo", "r");
	uint64_t kib = 0, mib;
	char line[128];

	if (!meminfo)
		err(2, "/proc/meminfo");
	while (fgets(line, sizeof(line), meminfo))
		sscanf(line, "MemAvailable: %" SCNu64, &kib);
	fclose(meminfo);
	mib = kib >> 10;
	return mib > 8 ? mib - mib / 64 - 8 : 0;
}

static uint64_t number(const char *text)
{
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(text, &end, 10);
	if (*text < '0' || *text > '9' || *end || errno)
		errx(2, "%s is not a number from 0 to 2^64 - 1. Usage: decay-fill [SEED [MIB]]", text);
	return value;
}

int main(int count, char **words)
{
	uint64_t most = fillable_mib();
	uint64_t seed = count > 1 ? number(words[1]) : 0;
	uint64_t mib = count > 2 ? number(words[2]) : most;

	if (count > 3)
		errx(2, "usage: decay-fill [SEED [MIB]]");
	if (!mib || mib > most || mib > SIZE_MAX >> 20)
		errx(2, "cannot fill %" PRIu64 " MiB: %" PRIu64 " MiB of RAM are free to fill",
		     mib, most);

	size_t size = (size_t)mib << 20;
	uint64_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(2, "mapping %" PRIu64 " MiB", mib);
	for (size_t i = 0; i < size / 8; i++)
		memory[i] = i < CYCLE_WORDS ? pattern_word(seed, i) : memory[i - CYCLE_WORDS];
	printf("filled %" PRIu64 " MiB with seed %" PRIu64 "; cut the power now\n", mib, seed);
	fflush(stdout);
	pause();
}
