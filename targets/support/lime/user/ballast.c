// SPDX-License-Identifier: MIT
/*
 * Runs before init, and holds the first free pages for ever. They are those that
 * Linux frees inside its own image after booting, which the next boot overwrites.
 * Any process that came and went before this one would put some back into use.
 */
#include <err.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define BALLAST (4 << 20)

int main(void)
{
	if (mmap(NULL, BALLAST, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE | MAP_LOCKED, -1, 0) == MAP_FAILED)
		err(1, "ballast");

	pid_t init = vfork();

	if (!init) {
		execl("/init", "init", NULL);
		_exit(127);
	}
	if (init < 0)
		err(1, "starting init");
	while (wait(NULL) != init)
		;
	errx(1, "init ended");
}
