// SPDX-License-Identifier: GPL-2.0
/*
 * Gives an AHCI controller one ATA command for sector 0, as a driver of its own would.
 *
 *	raw-ahci REGISTERS_FILE COMMAND list|table|buffer|none ADDRESS
 *
 * The named part is said to be at ADDRESS. It prints "refused", or the first
 * word read, and fails if any vector register has changed meanwhile.
 */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LIST = 0x100, REPLIES = 0x108, INTERRUPTS = 0x110, COMMAND = 0x118, ISSUE = 0x138 };
enum { REPLIES_AT = 0x400, TABLE_AT = 0x500, BUFFER_AT = 0x800 };

static uint8_t page[4096] __attribute__((aligned(4096))), *registers;

static uint32_t get(int offset)
{
	uint32_t value;

	asm volatile("movl (%1), %0" : "=r"(value) : "r"(registers + offset) : "memory");
	return value;
}

static void set(int offset, uint32_t value)
{
	asm volatile("movl %0, (%1)" : : "r"(value), "r"(registers + offset) : "memory");
}

static uint64_t physical(void *address)
{
	uint64_t entry;

	if (mlock(address, 4096) ||
	    pread(open("/proc/self/pagemap", O_RDONLY), &entry, 8, (uintptr_t)address / 4096 * 8) != 8)
		err(1, "pagemap");
	return entry << 12;
}

#define EACH_VECTOR(text) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" text "\n.endr\n"

static void issue_with_vectors_in_use(void)
{
	uint16_t before[256], after[256];

	for (int i = 0; i < 256; i++)
		before[i] = 0x1234 + i;
	asm volatile(EACH_VECTOR("vmovdqu 32*\\n(%0), %%ymm\\n") "movl $1, (%2)\n"
		     EACH_VECTOR("vmovdqu %%ymm\\n, 32*\\n(%1)")
		     : : "r"(before), "r"(after), "r"(registers + ISSUE) : "memory");
	if (memcmp(before, after, sizeof(before)))
		errx(1, "the vector registers have changed");
}

int main(int count, char **words)
{
	if (count != 5)
		return 2;
	uint64_t ours = physical(page), theirs = strtoull(words[4], NULL, 0);
	uint64_t *header = (void *)page, *descriptor = (void *)(page + TABLE_AT + 128);
	uint8_t fis[] = { 0x27, 0x80, strtoul(words[2], NULL, 0), [7] = 0x40, [12] = 1 };

	registers = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open(words[1], O_RDWR), 0);
	if (registers == MAP_FAILED)
		err(1, "%s", words[1]);
	header[0] = 5 | 1 << 16;
	header[1] = strcmp(words[3], "table") ? ours + TABLE_AT : theirs;
	memcpy(page + TABLE_AT, fis, sizeof(fis));
	descriptor[0] = strcmp(words[3], "buffer") ? ours + BUFFER_AT : theirs;
	descriptor[1] = 511ull << 32;

	set(COMMAND, 0);
	set(INTERRUPTS, ~0u);
	set(LIST, strcmp(words[3], "list") ? ours : theirs);
	set(REPLIES, ours + REPLIES_AT);
	set(COMMAND, 0x17);
	issue_with_vectors_in_use();
	if (get(INTERRUPTS) & 1 << 30)
		printf("refused");
	else
		printf("%ju", (uintmax_t)header[BUFFER_AT / 8]);
	set(COMMAND, 0);
	return 0;
}
