// SPDX-License-Identifier: GPL-2.0
/*
 * A QEMU plugin that looks at RAM after every guest store.
 *
 * It reads RAM from the file that backs it, and not just the value stored, so
 * it sees a key however it was put together. Any 8 matching bytes include an
 * aligned 4, so a few probes of a bitmap dismiss nearly every store. It knows
 * nothing of keys: keytrace supplies the patterns and judges the sightings.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "board.h"
#include "qemu-plugin-api.h"

#define PAGE 4096
#define MAX_COPIES 16384
#define AT(type, position) ((const type *)((const char *)board + (position)))

/* RAM as one store saw it: the page after `edge` may really lie `shift` bytes further on. */
struct view {
	int64_t edge, shift;
};

/* A pattern, enough of which is in RAM at `base` to be certain. */
struct copy {
	struct view view;
	int64_t base;
	uint64_t born;
	struct sighting *sighting;
};

struct run {
	uint32_t offset, length, bits;
};

struct store {
	const struct table *table;
	uint64_t instruction;
	struct view view;
	int64_t start, end;
};

EXPORTED int qemu_plugin_version = PLUGIN_VERSION;

static struct board *board;
static const uint8_t *ram;
static int64_t ram_size;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct copy copies[MAX_COPIES];
static unsigned int copy_count;
static uint16_t *copies_on_page;
static struct sighting *slots[2 * MAX_SIGHTINGS];

static bool in_ram(int64_t address)
{
	return address >= 0 && address < ram_size;
}

static int64_t physical(struct view view, int64_t address)
{
	return address >= view.edge ? address + view.shift : address;
}

static int byte_at(struct view view, int64_t address)
{
	return in_ram(physical(view, address)) ? ram[physical(view, address)] : -1;
}

static uint32_t word_at(struct view view, int64_t address)
{
	uint32_t word = 0;

	if (!view.shift && address >= 0 && address + 4 <= ram_size)
		memcpy(&word, ram + address, sizeof(word));
	else
		for (int i = 0; i < 4; i++)
			word |= (byte_at(view, address + i) & 0xffu) << 8 * i;
	return word;
}

static bool may_match(const struct table *table, uint32_t word)
{
	uint32_t bit = word * FILTER_MULTIPLIER >> (32 - FILTER_BITS);

	return word && AT(uint8_t, table->filter)[bit / 8] >> bit % 8 & 1;
}

static const struct gram *first_gram(const struct gram *grams, uint64_t count, uint32_t value)
{
	while (count) {
		uint64_t half = count / 2;
		bool beyond = grams[half].value < value;

		grams += beyond ? half + 1 : 0;
		count = beyond ? count - half - 1 : half;
	}
	return grams;
}

static uint64_t stores_so_far(void)
{
	uint64_t total = 0;

	for (int cpu = 0; cpu < MAX_CPUS; cpu++)
		total += board->cpus[cpu].stores;
	return total;
}

/* The most telling run of a pattern laid at `base`, among those that touch start..end. */
static struct run best_run(const struct table *table, uint32_t index, struct view view, int64_t base,
			   int64_t start, int64_t end)
{
	struct pattern pattern = AT(struct pattern, table->patterns)[index];
	const uint8_t *bytes = AT(uint8_t, table->bytes) + pattern.start;
	const uint8_t *bits = AT(uint8_t, table->bits) + pattern.start;
	struct run best = { 0 }, run = { 0 };

	for (uint32_t i = 0; i < pattern.length; i++) {
		int64_t address = base + i;

		if (byte_at(view, address) != bytes[i]) {
			run = (struct run){ .offset = i + 1 };
			continue;
		}
		run.length++;
		run.bits += bits[i];
		if (run.bits >= best.bits && address >= start && base + run.offset < end)
			best = run;
	}
	return best;
}

static struct sighting *record(const struct store *store, uint32_t pattern, int64_t base,
			       struct run run, bool is_lone_word)
{
	uint32_t in_window = board->window_is_open;
	uint32_t hash = (store->instruction * 31 + pattern) * FILTER_MULTIPLIER;
	struct sighting **slot, *seen;

	for (;; hash++) {
		slot = &slots[hash % (2 * MAX_SIGHTINGS)];
		seen = *slot;
		if (!seen || (seen->instruction == store->instruction && seen->pattern == pattern &&
			      seen->in_window == in_window && seen->is_lone_word == is_lone_word &&
			      (!is_lone_word || seen->offset == run.offset)))
			break;
	}
	if (!seen) {
		if (board->sighting_count == MAX_SIGHTINGS) {
			board->overflowed = true;
			return NULL;
		}
		seen = *slot = &board->sightings[board->sighting_count];
		*seen = (struct sighting){ .instruction = store->instruction, .pattern = pattern,
					   .in_window = in_window, .is_lone_word = is_lone_word };
	}
	if (run.length > seen->length) {
		seen->address = base + run.offset;
		seen->offset = run.offset;
		seen->length = run.length;
	}
	if (!seen->times++)
		__atomic_add_fetch(&board->sighting_count, 1, __ATOMIC_RELEASE);
	return seen;
}

static int64_t copy_end(const struct table *table, const struct copy *copy)
{
	return copy->base + AT(struct pattern, table->patterns)[copy->sighting->pattern].length;
}

static void count_copy(const struct table *table, const struct copy *copy, int change)
{
	int64_t end = copy_end(table, copy);

	for (int64_t page = copy->base & -PAGE; page < end; page += PAGE)
		if (in_ram(physical(copy->view, page)))
			copies_on_page[physical(copy->view, page) / PAGE] += change;
	copy->sighting->copies_in_ram += change;
}

static void follow_copy(const struct store *store, struct sighting *seen, int64_t base)
{
	for (unsigned int i = 0; i < copy_count; i++)
		if (copies[i].base == base && copies[i].sighting == seen)
			return;
	if (copy_count == MAX_COPIES) {
		board->overflowed = true;
		return;
	}
	copies[copy_count] = (struct copy){ store->view, base, stores_so_far(), seen };
	count_copy(store->table, &copies[copy_count++], 1);
}

static void retire_overwritten_copies(const struct store *store)
{
	pthread_mutex_lock(&lock);
	for (unsigned int i = copy_count; i--;) {
		struct copy *copy = &copies[i];
		struct sighting *seen = copy->sighting;
		int64_t end = copy_end(store->table, copy);
		bool apart = copy->base >= store->end || end <= store->start;

		if (apart && !copy->view.shift && !store->view.shift)
			continue;
		if (best_run(store->table, seen->pattern, copy->view, copy->base, copy->base, end).bits >=
		    CERTAIN_BITS)
			continue;
		uint64_t stay = stores_so_far() - copy->born;

		seen->longest_stay = stay > seen->longest_stay ? stay : seen->longest_stay;
		count_copy(store->table, copy, -1);
		*copy = copies[--copy_count];
	}
	pthread_mutex_unlock(&lock);
}

static void check_runs(const struct store *store, int64_t address, uint32_t word)
{
	const struct table *table = store->table;
	const struct gram *grams = AT(struct gram, table->grams), *end = grams + table->gram_count;

	for (const struct gram *gram = first_gram(grams, table->gram_count, word);
	     gram < end && gram->value == word; gram++) {
		int64_t base = address - gram->offset;
		struct run run =
			best_run(table, gram->pattern, store->view, base, store->start, store->end);

		if (run.bits < CERTAIN_BITS)
			continue;
		pthread_mutex_lock(&lock);
		struct sighting *seen = record(store, gram->pattern, base, run, false);

		if (seen)
			follow_copy(store, seen, base);
		pthread_mutex_unlock(&lock);
	}
}

static void check_lone_word(const struct store *store, int64_t address, uint32_t word)
{
	const struct table *table = store->table;
	const struct gram *words = AT(struct gram, table->words);
	const struct gram *found = first_gram(words, table->word_count, word);

	if (found == words + table->word_count || found->value != word)
		return;
	pthread_mutex_lock(&lock);
	record(store, found->pattern, address - found->offset,
	       (struct run){ .offset = found->offset, .length = 4 }, true);
	pthread_mutex_unlock(&lock);
}

static void check(const struct store *store)
{
	uint32_t word;

	if (copies_on_page[store->start / PAGE] ||
	    copies_on_page[physical(store->view, store->end - 1) / PAGE])
		retire_overwritten_copies(store);
	for (int64_t address = (store->start & ~3) - 4; address < store->end + 4; address += 4)
		if (may_match(store->table, word = word_at(store->view, address)))
			check_runs(store, address, word);
	for (int64_t address = store->start; address + 4 <= store->end; address += 4)
		if (may_match(store->table, word = word_at(store->view, address)))
			check_lone_word(store, address, word);
}

/* The position in the RAM file. Negative for a device, or for memory on the chip. */
static int64_t locate(access_info info, uint64_t address)
{
	struct location *location = qemu_plugin_get_hwaddr(info, address);

	if (!location || qemu_plugin_hwaddr_is_io(location))
		return -1;

	uint64_t reported = qemu_plugin_hwaddr_phys_addr(location), position = 0;

	for (const struct span *span = board->spans; span < board->spans + MAX_SPANS; span++) {
		if (reported - span->start < span->size)
			return position + reported - span->start;
		position += span->size;
	}
	return -1;
}

static void after_access(unsigned int cpu, access_info info, uint64_t address, void *instruction)
{
	uint64_t table = __atomic_load_n(&board->table, __ATOMIC_ACQUIRE);

	/* QEMU 7.2 also reports loads to a plugin that asked for stores. */
	if (!table || !qemu_plugin_mem_is_store(info))
		return;

	int64_t start = locate(info, address), size = 1 << qemu_plugin_mem_size_shift(info);
	int64_t room = PAGE - address % PAGE;
	struct view view = { .edge = start + room };

	if (!in_ram(start))
		return;
	board->cpus[cpu].stores++;
	if (size > room) {
		int64_t rest = locate(info, address + room);

		if (in_ram(rest))
			view.shift = rest - view.edge;
		else
			size = room;
	}
	check(&(struct store){ AT(struct table, table), (uintptr_t)instruction, view, start, start + size });
}

static void instrument(uint64_t plugin, struct block *block)
{
	(void)plugin;
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct instruction *instruction = qemu_plugin_tb_get_insn(block, i);

		qemu_plugin_register_vcpu_mem_cb(instruction, after_access, CALLBACK_IGNORES_REGISTERS,
						 ON_STORES, (void *)qemu_plugin_insn_vaddr(instruction));
	}
}

#if PLUGIN_VERSION == 1
/*
 * Before 8.0, a CPU can keep a pointer to an instruction's callbacks after its
 * block has ended. A debugger's stop frees them all, and the next interrupt
 * then crashes QEMU. These two internal functions clear the pointer.
 */
__attribute__((weak)) void *qemu_get_cpu(int index);
__attribute__((weak)) void qemu_plugin_disable_mem_helpers(void *cpu);

static void drop_stale_callbacks(uint64_t plugin)
{
	(void)plugin;
	for (int i = 0; qemu_plugin_disable_mem_helpers && qemu_get_cpu && qemu_get_cpu(i); i++)
		qemu_plugin_disable_mem_helpers(qemu_get_cpu(i));
}
#endif

static void *map(const char *argument, int64_t *size)
{
	int file = open(strchr(argument, '=') + 1, O_RDWR);

	*size = lseek(file, 0, SEEK_END);
	void *contents = mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

	close(file);
	return contents;
}

/* The arguments are board=PATH and ram=PATH, in that order. */
EXPORTED int qemu_plugin_install(uint64_t plugin, const void *info, int count, char **arguments)
{
	int64_t board_size;

	(void)info;
	if (count != 2 || (board = map(arguments[0], &board_size)) == MAP_FAILED ||
	    (ram = map(arguments[1], &ram_size)) == MAP_FAILED ||
	    !(copies_on_page = calloc(ram_size / PAGE, sizeof(*copies_on_page)))) {
		fprintf(stderr, "the store watcher could not map its board and the guest's RAM\n");
		return -1;
	}
#if PLUGIN_VERSION == 1
	qemu_plugin_register_flush_cb(plugin, drop_stale_callbacks);
#endif
	qemu_plugin_register_vcpu_tb_trans_cb(plugin, instrument);
	return 0;
}
