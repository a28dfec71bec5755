// SPDX-License-Identifier: GPL-2.0
/*
 * Forces swapping: pages out every process, then takes more memory than there
 * is, and keeps it in the background. FILE goes into the first page taken, so
 * that finding it on the swap disk shows that the disk was read properly.
 */
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>
#include <unistd.h>

#define PAGE 4096

/* Pressure alone would leave it to chance which processes reach the disk. */
static void page_out(const char *maps_path)
{
	int process = syscall(SYS_pidfd_open, atoi(maps_path + strlen("/proc/")), 0);
	FILE *maps = fopen(maps_path, "r");
	unsigned long start, end;

	/* A process may end meanwhile, and locked or special mappings refuse. */
	while (maps && fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2) {
		struct iovec range = { (void *)start, end - start };

		syscall(SYS_process_madvise, process, &range, 1, MADV_PAGEOUT, 0);
	}
	if (maps)
		fclose(maps);
	close(process);
}

int main(int count, char **words)
{
	struct sysinfo system;
	int finished[2];
	glob_t found;
	char byte = 0;

	if (count != 2)
		errx(2, "usage: squeeze FILE");
	if (pipe(finished) || sysinfo(&system))
		err(1, "starting");
	if (fork()) {
		close(finished[1]);
		return read(finished[0], &byte, 1) != 1;
	}

	size_t size = system.totalram * system.mem_unit + 16 * PAGE;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED || read(open(words[1], O_RDONLY), memory, PAGE) <= 0)
		err(1, "%s", words[1]);
	if (glob("/proc/[0-9]*/maps", 0, NULL, &found))
		errx(1, "/proc lists no processes");
	for (size_t i = 0; i < found.gl_pathc; i++)
		page_out(found.gl_pathv[i]);
	/* Not zero: the kernel never writes a page of zeros to swap. */
	for (size_t at = PAGE; at < size; at += PAGE)
		memory[at] = 1;

	if (write(finished[1], &byte, 1) != 1)
		err(1, "reporting");
	pause();
}
