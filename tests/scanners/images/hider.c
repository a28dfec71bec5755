// SPDX-License-Identifier: MIT
/* Reads a key into a page, treats the page as its argument says, and dumps core. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
#define KEY_SIZE 32

/* A thread brings a guard page and an arena's reserve, neither of which a core holds. */
static void *allocate(void *size)
{
	return malloc((size_t)size);
}

int main(int argc, char **argv)
{
	const char *mode = argv[argc - 1];
	int sharing = strcmp(mode, "shared") ? MAP_PRIVATE : MAP_SHARED;
	pthread_t thread;
	char *page;

	if (pthread_create(&thread, NULL, allocate, (void *)100) || pthread_join(thread, NULL))
		return 1;
	page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
	if (!strcmp(mode, "no-access")) {
		/* Between guard pages, as libsodium keeps it. */
		page = (char *)mmap(NULL, 3 * PAGE, PROT_NONE, sharing | MAP_ANONYMOUS, -1, 0) + PAGE;
		mprotect(page, PAGE, PROT_READ | PROT_WRITE);
	}
	if (read(0, page, KEY_SIZE) != KEY_SIZE)
		return 1;
	if (!strcmp(mode, "wiped"))
		explicit_bzero(page, KEY_SIZE);
	else if (strcmp(mode, "kept"))
		madvise(page, PAGE, MADV_DONTDUMP);
	if (!strcmp(mode, "read-only"))
		mprotect(page, PAGE, PROT_READ);
	if (!strcmp(mode, "no-access"))
		mprotect(page, PAGE, PROT_NONE);
	abort();
}
