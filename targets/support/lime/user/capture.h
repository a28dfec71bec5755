// SPDX-License-Identifier: MIT
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#define FAILED 2
#define BLOCK 4096
#define RECORD_SIZE (16 * BLOCK) /* as in harness/capture/record.py */
#define MAX_RANGES 512
#define DIGEST_DIGITS 64

struct range {
	uint64_t address, size;
	bool skipped;
};

struct record {
	struct range ranges[MAX_RANGES];
	int count;
	uint64_t bytes;
	time_t started;
	char sha256[DIGEST_DIGITS + 1];
};

struct destination {
	enum { TO_FILE, TO_DEVICE, TO_RECEIVER } kind;
	const char *name;
	int image, record;
};

static inline uint64_t whole_blocks(uint64_t bytes)
{
	return (bytes + BLOCK - 1) / BLOCK * BLOCK;
}

/* record.c */
void read_memory_map(struct record *record);
const char *record_text(const struct record *record);

/* destination.c */
struct destination open_path(const char *path, bool overwrite, uint64_t bytes);
struct destination connect_to(const char *receiver);
void finish(const struct destination *destination, const struct record *record, const char *text);
