// SPDX-License-Identifier: GPL-2.0
/*
 * Encrypts the disk on the AHCI controller's first port (AHCI 1.3.1, ATA8-ACS).
 *
 * The controller never sees the guest's commands or buffers. Each command is
 * copied, checked and run from a window in the hypervisor's memory, to its
 * end, while the lock keeps the guest from seeing that it has ended.
 */
#include "trevisor.h"

#define CAPABILITIES 0x00
#define CONTROL 0x04
#define PORTS_PRESENT 0x0c
#define LIST 0x100
#define LIST_HIGH 0x104
#define REPLIES 0x108
#define REPLIES_HIGH 0x10c
#define PORT_INTERRUPTS 0x110
#define PORT_COMMAND 0x118
#define ISSUE 0x138
#define OTHER_PORTS 0x180

#define QUEUEING_AND_MORE_PORTS (BIT(30) | 0x1f)
#define RESET BIT(0)
#define LIST_RUNNING BIT(15)
#define DISK_ERROR BIT(30)

#define FIS_WORDS 5
#define IS_WRITE BIT(6)
#define RESET_FLAGS (BIT(8) | BIT(10))
#define HOST_TO_DEVICE 0x27
#define IS_COMMAND BIT(7)
#define USES_LBA BIT(6)
#define REPLIES_SIZE 256
#define CHUNK_SECTORS 256

enum ata_command {
	ALWAYS_FAILS = 0x00,
	READ_DMA_EXT = 0x25,
	WRITE_DMA_EXT = 0x35,
	READ_DMA = 0xc8,
	WRITE_DMA = 0xca,
	IDENTIFY = 0xec,
};

/* Verify, geometry, multiple mode, standby, idle, power mode, flush and features. */
static const u8 commands_without_data[] = {
	0x40, 0x42, 0x91, 0xc6, 0xe0, 0xe1, 0xe5, 0xe7, 0xea, 0xef,
};

struct header {
	u16 flags, descriptors;
	u32 bytes_moved;
	u64 table, unused[2];
};

struct PACKED fis {
	u8 type, flags, command, features;
	u32 low_lba : 24, device : 8, high_lba : 24, high_features : 8;
	u16 count;
	u8 rest[114];
};

struct descriptor {
	u64 address;
	u32 unused, last_byte : 22;
};

/* The guest's buffers for one command, and how far the copying has come. */
struct buffers {
	const struct descriptor *next, *end;
	u8 *at;
	u32 left;
};

/* The only part of the hypervisor that a device can reach. Nothing is trusted from it. */
static struct {
	struct header list[32];
	u8 unwanted_replies[REPLIES_SIZE];
	struct fis fis;
	struct descriptor descriptor;
	u8 data[CHUNK_SECTORS * SECTOR] PAGE_ALIGNED;
} window;

u64 ahci_registers;
atomic_flag device_lock;
static union {
	u32 registers[4];
	struct {
		u64 list, replies;
	};
} guests;

static u32 get(u32 offset)
{
	return mmio_read(ahci_registers + offset);
}

static void set(u32 offset, u32 value)
{
	mmio_write(ahci_registers + offset, value);
}

/* The firmware has left the port running. */
void ahci_init(void)
{
	set(CONTROL, RESET);
	while (get(CONTROL) & RESET)
		relax();
}

void ahci_map_window(u64 *space)
{
	map_pages(space, (u64)&window, sizeof(window));
}

static void start(int slot, const struct fis *fis, u16 flags, u32 length)
{
	window.fis = *fis;
	window.descriptor = (struct descriptor){ (u64)window.data, 0, length - 1 };
	window.list[slot] = (struct header){ FIS_WORDS | flags, !!length, 0, (u64)&window.fis, { 0 } };
	set(ISSUE, BIT(slot));
}

static bool run(int slot, const struct fis *fis, u16 flags, u32 length)
{
	start(slot, fis, flags, length);
	while (get(ISSUE) & BIT(slot) && !(get(PORT_INTERRUPTS) & DISK_ERROR))
		udelay(5);
	return !(get(PORT_INTERRUPTS) & DISK_ERROR);
}

/* The disk's own error is the one answer that every driver understands. */
static void refuse(int slot)
{
	run(slot, &(struct fis){ .type = HOST_TO_DEVICE, .flags = IS_COMMAND, .command = ALWAYS_FAILS }, 0, 0);
}

/* Between `data` and the guest, or with NULL only a check. False if a descriptor is not the guest's. */
static bool copy(struct buffers *buffers, u8 *data, u32 length, bool from_guest)
{
	while (length) {
		if (!buffers->left) {
			if (buffers->next == buffers->end)
				return false;
			/* Read once, since another CPU may be changing it. */
			struct descriptor next = *(volatile struct descriptor *)buffers->next++;

			buffers->left = next.last_byte + 1;
			buffers->at = guest_memory(next.address, buffers->left);
			if (!buffers->at)
				return false;
		}
		u32 step = MIN(length, buffers->left);

		if (data) {
			memcpy(from_guest ? data : buffers->at, from_guest ? buffers->at : data, step);
			data += step;
		}
		buffers->at += step;
		buffers->left -= step;
		length -= step;
	}
	return true;
}

static bool can_hold(struct buffers buffers, u32 length)
{
	return copy(&buffers, NULL, length, false);
}

/* Returns the bytes moved. */
static u32 transfer(struct cpu *cpu, int slot, struct fis fis, struct buffers *buffers)
{
	bool is_write = fis.command == WRITE_DMA || fis.command == WRITE_DMA_EXT;
	bool is_long = fis.command == READ_DMA_EXT || fis.command == WRITE_DMA_EXT;
	u64 first = fis.low_lba | (u64)(is_long ? fis.high_lba : fis.device & 15) << 24;
	u32 count = is_long ? (u16)(fis.count - 1) + 1 : (u8)(fis.count - 1) + 1;
	bool is_sound = fis.device & USES_LBA && can_hold(*buffers, count * SECTOR);

	fis.command = is_write ? WRITE_DMA_EXT : READ_DMA_EXT;
	fis.device = USES_LBA;
	for (u32 done = 0; is_sound && done < count; done += fis.count) {
		u64 sector = first + done;
		u32 length = (fis.count = MIN(count - done, CHUNK_SECTORS)) * SECTOR;

		fis.low_lba = sector;
		fis.high_lba = sector >> 24;
		if (is_write) {
			is_sound = copy(buffers, window.data, length, true) &&
				   crypt_sectors(cpu, true, window.data, sector, fis.count);
			if (!is_sound)
				break;
		}
		if (!run(slot, &fis, is_write ? IS_WRITE : 0, length))
			return done * SECTOR;
		if (!is_write)
			is_sound = crypt_sectors(cpu, false, window.data, sector, fis.count) &&
				   copy(buffers, window.data, length, false);
	}
	if (!is_sound)
		refuse(slot);
	return is_sound ? count * SECTOR : 0;
}

static u32 identify(int slot, const struct fis *fis, struct buffers *buffers)
{
	if (!can_hold(*buffers, SECTOR))
		refuse(slot);
	else if (run(slot, fis, 0, SECTOR) && copy(buffers, window.data, SECTOR, false))
		return SECTOR;
	return 0;
}

static bool moves_no_data(u8 command)
{
	for (size_t i = 0; i < COUNT(commands_without_data); i++)
		if (commands_without_data[i] == command)
			return true;
	return false;
}

/* Any command that is not known here might move a sector in the clear, and is refused. */
static void issue(struct cpu *cpu, int slot)
{
	volatile struct header *original =
		guest_memory(guests.list + slot * sizeof(*original), sizeof(*original));
	struct header header = original ? *original : (struct header){ 0 };
	const volatile struct fis *table =
		guest_memory(header.table, sizeof(*table) + header.descriptors * sizeof(struct descriptor));

	if (!table)
		return refuse(slot);
	struct fis fis = *table;
	const struct descriptor *first = (const void *)(table + 1);
	struct buffers buffers = { first, first + header.descriptors, NULL, 0 };

	if (fis.type != HOST_TO_DEVICE)
		return refuse(slot);
	if (!(fis.flags & IS_COMMAND))
		return start(slot, &fis, header.flags & RESET_FLAGS, 0);
	switch (fis.command) {
	case READ_DMA:
	case READ_DMA_EXT:
	case WRITE_DMA:
	case WRITE_DMA_EXT:
		original->bytes_moved = transfer(cpu, slot, fis, &buffers);
		break;
	case IDENTIFY:
		original->bytes_moved = identify(slot, &fis, &buffers);
		break;
	default:
		if (moves_no_data(fis.command))
			run(slot, &fis, 0, 0);
		else
			refuse(slot);
	}
}

static u32 guest_reads(u32 offset)
{
	switch (offset) {
	case CAPABILITIES:
		return get(offset) & ~QUEUEING_AND_MORE_PORTS;
	case PORTS_PRESENT:
		return 1;
	case LIST ... REPLIES_HIGH:
		return guests.registers[(offset - LIST) / 4];
	default:
		return offset < OTHER_PORTS ? get(offset) : 0;
	}
}

static void set_address(u32 offset, const void *address)
{
	set(offset, (u64)address);
	set(offset + 4, (u64)address >> 32);
}

static void guest_writes(struct cpu *cpu, u32 offset, u32 value)
{
	switch (offset) {
	case LIST ... REPLIES_HIGH:
		guests.registers[(offset - LIST) / 4] = value;
		break;
	case PORT_COMMAND:
		set_address(LIST, window.list);
		set_address(REPLIES, guest_memory(guests.replies, REPLIES_SIZE) ?: window.unwanted_replies);
		set(offset, value);
		break;
	case ISSUE:
		/* After an error a port takes no command until its driver has dealt with it. */
		for (int slot = 0; slot < 32; slot++)
			if (value & BIT(slot) && get(PORT_COMMAND) & LIST_RUNNING &&
			    !(get(PORT_INTERRUPTS) & DISK_ERROR))
				issue(cpu, slot);
		break;
	default:
		if (offset < OTHER_PORTS)
			set(offset, value);
	}
}

void ahci_access(struct cpu *cpu, struct access *access)
{
	lock(&device_lock);
	if (access->is_write)
		guest_writes(cpu, access->address % PAGE, access->value);
	else
		access->value = guest_reads(access->address % PAGE);
	unlock(&device_lock);
}
