/* SPDX-License-Identifier: GPL-2.0 */
/* The file that the plugin and keytrace both map. board.py mirrors this layout. */
#include <stdint.h>

#define MAX_CPUS 16
#define MAX_SPANS 4
#define MAX_SIGHTINGS 65536
#define FILTER_BITS 22
#define FILTER_MULTIPLIER 0x9e3779b1u
#define CERTAIN_BITS 64

/* What one instruction stored of one pattern, or of one lone word. */
struct sighting {
	uint64_t instruction;
	uint64_t address; /* as a position in the RAM file */
	uint64_t times;
	uint64_t longest_stay; /* in stores, among the copies that are gone */
	uint32_t pattern;
	uint32_t offset, length; /* the longest run so far */
	uint32_t copies_in_ram;
	uint32_t in_window;
	uint32_t is_lone_word;
};

/* Four bytes of a pattern. Each list of these is sorted by value. */
struct gram {
	uint32_t value, pattern, offset;
};

struct pattern {
	uint32_t start, length; /* within `bytes` and `bits` */
};

/* All positions count from the start of the file. A table is never changed, only superseded. */
struct table {
	uint64_t filter; /* one bit for the hash of each gram */
	uint64_t grams, gram_count;
	uint64_t words, word_count;
	uint64_t patterns, bytes, bits;
};

/* Addresses, as QEMU reports them, of the next piece of the RAM file. */
struct span {
	uint64_t start, size;
};

struct board {
	uint64_t table; /* 0 until the watch begins */
	uint64_t window_is_open;
	uint64_t sighting_count;
	uint64_t overflowed;
	uint64_t padding[4];
	struct span spans[MAX_SPANS];
	struct {
		uint64_t stores;
		uint64_t padding[7];
	} cpus[MAX_CPUS];
	struct sighting sightings[MAX_SIGHTINGS];
};
