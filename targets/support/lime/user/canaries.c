// SPDX-License-Identifier: MIT
/*
 * Leaves one canary in each free page of RAM, and prints it with their number.
 * It has to run before a key is entered, since it would wipe any freed copy.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sysinfo.h>

#define PAGE 4096
#define CANARY_SIZE 16
/* Past the start of the page, where an allocator may keep its links. */
#define CANARY_OFFSET 2048
#define SPARED (6 << 20)

int main(int count, char **words)
{
	unsigned char canary[CANARY_SIZE];
	struct sysinfo system;

	if (count > 2 || (count == 2 && (strlen(words[1]) != 2 * CANARY_SIZE ||
					 strspn(words[1], "0123456789abcdef") != 2 * CANARY_SIZE)))
		errx(2, "usage: canaries [%d HEX DIGITS] > FILE", 2 * CANARY_SIZE);
	if (sysinfo(&system) || (count == 1 && getrandom(canary, CANARY_SIZE, 0) != CANARY_SIZE))
		err(2, "making a canary");
	for (int i = 0; count == 2 && i < CANARY_SIZE; i++)
		sscanf(words[1] + 2 * i, "%2hhx", &canary[i]);

	/* Some is left for page tables, and for the system to go on running. */
	size_t free = system.freeram * system.mem_unit / 64 * 63;
	size_t pages = free > SPARED ? (free - SPARED) / PAGE : 0;
	char *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (memory == MAP_FAILED)
		err(2, "taking %zu free pages", pages);
	for (size_t page = 0; page < pages; page++)
		memcpy(memory + page * PAGE + CANARY_OFFSET, canary, CANARY_SIZE);

	printf("keytrace-canaries 1 %zu ", pages);
	for (int i = 0; i < CANARY_SIZE; i++)
		printf("%02x", canary[i]);
	if (puts("") < 0 || fclose(stdout))
		err(2, "printing the canary");
	return 0;
}
