// SPDX-License-Identifier: GPL-2.0
/*
 * What the guest and its devices see: all of the address space, one to one,
 * but for the hypervisor and what it keeps to itself. Nested paging and VT-d
 * agree on the bits used here, so a "space" is a three-level table for either.
 */
#include "trevisor.h"

#define MAX_RANGES 64
#define READABLE 5 /* with the user bit, since nested paging counts every access as a user's */
#define WRITABLE 7
#define LARGE BIT(7)
#define FRAME 0x000ffffffffff000ull
/* The HPET, whose interrupts can be writes to any address; the chipset; and interrupt messages. */
#define CHIPSET_START 0xfed00000
#define CHIPSET_END 0xfef00000

struct PACKED multiboot_range {
	u32 size;
	struct memory_range range;
};

struct memory_range memory_map[MAX_RANGES] = {
	{ LOW_START, LOW_END - LOW_START, RESERVED },
	{ IMAGE_START, IMAGE_END - IMAGE_START, RESERVED },
};
int memory_ranges = 2;
u64 nested_root[512] PAGE_ALIGNED;

/* Stands in for each hidden page, so that any instruction can touch one and learn nothing. */
static u8 blank_page[PAGE] PAGE_ALIGNED;

void *guest_memory(u64 address, u64 length)
{
	bool is_usable = false;

	for (const struct memory_range *at = memory_map; at < memory_map + memory_ranges; at++) {
		u64 end = at->start + at->length;

		if (at->type == USABLE)
			is_usable |= address >= at->start && address < end && length <= end - address;
		else if (address < end && address + length > at->start)
			return NULL;
	}
	return is_usable ? (void *)address : NULL;
}

static u64 *new_table(u64 start, int shift)
{
	static u64 tables[40][512] PAGE_ALIGNED;
	static size_t used;

	if (used == COUNT(tables))
		panic("there are no page tables left");
	for (u64 i = 0; i < 512; i++)
		tables[used][i] = (start + (i << shift)) | WRITABLE | (shift > 12 ? LARGE : 0);
	return tables[used++];
}

static void set_page(u64 *table, u64 address, u64 entry)
{
	for (int shift = 30; shift > 12; shift -= 9) {
		u64 *slot = &table[address >> shift & 511];

		if (*slot & LARGE)
			*slot = (u64)new_table(*slot & FRAME, shift - 9) | WRITABLE;
		table = (u64 *)(*slot & FRAME);
	}
	table[address >> 12 & 511] = entry;
}

void map_pages(u64 *space, u64 start, u64 length)
{
	for (u64 page = start; page < start + length; page += PAGE)
		set_page(space, page, page | WRITABLE);
}

static u64 *new_space(u64 hidden_entry)
{
	const u64 hidden[][2] = {
		{ LOW_START, LOW_END },
		{ IMAGE_START, IMAGE_END },
		{ CHIPSET_START, CHIPSET_END },
		{ iommu_registers, iommu_registers + PAGE },
	};
	u64 *space = new_table(0, 30);

	for (size_t i = 0; i < COUNT(hidden); i++)
		for (u64 page = hidden[i][0]; page < hidden[i][1]; page += PAGE)
			set_page(space, page, hidden_entry);
	set_page(space, ahci_registers, 0);
	return space;
}

u64 *new_device_space(void)
{
	return new_space(0);
}

void memory_init(const struct multiboot *boot)
{
	u64 *space = new_space((u64)blank_page | WRITABLE);

	set_page(space, APIC, APIC | READABLE);
	nested_root[0] = (u64)space | WRITABLE;

	for (u64 at = boot->map; at < boot->map + boot->map_length;) {
		const struct multiboot_range *entry = (void *)at;

		if (memory_ranges == MAX_RANGES)
			panic("the memory map is too long");
		memory_map[memory_ranges++] = entry->range;
		at += sizeof(entry->size) + entry->size;
	}
}
