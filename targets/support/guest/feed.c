// SPDX-License-Identifier: GPL-2.0
/*
 * Runs a program with secrets in pipes, and returns when it exits or stops.
 *
 * No copy of a secret is made on the way. Its bytes come from the test channel,
 * lie far apart in this process, and are lent to the pipe one to a buffer.
 * write() would leave them side by side in a pipe page, and from a larger
 * buffer the kernel would move whole words through a register, which a page
 * fault or an interrupt then pushes onto its stack.
 *
 * A program that exits is held just before its memory is freed, since the next
 * allocation would overwrite what it left. HELD names the program and the
 * process to kill in order to let it go.
 */
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "channel.h"

#define USAGE "usage: feed [DESCRIPTOR:BYTES]... -- PROGRAM [ARG]..."
#define HELD "/tmp/held"
#define SPACING 64
#define MAX_PIPES 8
#define FIRST_SPARE_DESCRIPTOR 64
#define FAILED 1

static struct supply {
	int descriptor, length, pipe;
	unsigned char *bytes;
} supplies[MAX_PIPES], *supplies_end = supplies;

static int outcome;

/* An eventfd needs no page, and cannot carry zero. */
static void report(int status)
{
	eventfd_write(outcome, status + 1);
}

static void report_failure(void)
{
	report(FAILED);
}

static int out_of_the_way(int descriptor)
{
	int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR);

	if (moved < 0)
		err(FAILED, "descriptor");
	close(descriptor);
	return moved;
}

static void fill(struct supply *supply)
{
	int ends[2];

	supply->bytes = calloc(supply->length, SPACING);
	if (!supply->bytes || pipe(ends) ||
	    fcntl(ends[1], F_SETPIPE_SZ, supply->length * PAGE_SIZE) < 0)
		err(FAILED, "pipe");
	for (int i = 0; i < supply->length; i++) {
		struct iovec byte = { supply->bytes + i * SPACING, 1 };

		read_channel(byte.iov_base, 1);
		if (vmsplice(ends[1], &byte, 1, 0) != 1)
			err(FAILED, "vmsplice");
	}
	close(ends[1]);
	supply->pipe = out_of_the_way(ends[0]);
}

static pid_t start(char **command)
{
	int traced = out_of_the_way(eventfd(0, 0));
	pid_t program = fork();
	eventfd_t ignored;

	if (!program) {
		for (struct supply *supply = supplies; supply < supplies_end; supply++)
			dup2(supply->pipe, supply->descriptor);
		eventfd_read(traced, &ignored);
		execvp(command[0], command);
		warn("%s", command[0]);
		_exit(127);
	}
	if (program < 0 || ptrace(PTRACE_SEIZE, program, 0, PTRACE_O_TRACEEXIT))
		err(FAILED, "starting %s", command[0]);

	FILE *held = fopen(HELD, "w");

	if (!held || fprintf(held, "%d %d\n", program, getpid()) < 0 || fclose(held))
		err(FAILED, HELD);
	eventfd_write(traced, 1);
	return program;
}

static int ends_only_its_thread(pid_t program)
{
	return ptrace(PTRACE_PEEKUSER, program, offsetof(struct user, regs.orig_rax), 0) == SYS_exit;
}

/* Returns a status as wait() gives it, which is zero for a program that has stopped itself. */
static int await_end(pid_t program)
{
	unsigned long exit_status;
	int status;

	while (waitpid(program, &status, 0) == program) {
		int event = status >> 16;

		if (!WIFSTOPPED(status))
			return status;
		if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) == SIGSTOP)
			return 0;
		if (event == PTRACE_EVENT_EXIT && !ends_only_its_thread(program) &&
		    !ptrace(PTRACE_GETEVENTMSG, program, 0, &exit_status))
			return exit_status;
		ptrace(PTRACE_CONT, program, 0, event ? 0 : WSTOPSIG(status));
	}
	err(FAILED, "waiting");
}

static void supervise(char **command)
{
	atexit(report_failure);
	for (struct supply *supply = supplies; supply < supplies_end; supply++)
		fill(supply);

	int status = await_end(start(command)), unread;

	if (WIFSIGNALED(status))
		errx(FAILED, "the program was killed: %s", strsignal(WTERMSIG(status)));
	if (status)
		errx(FAILED, "the program exited with status %d", WEXITSTATUS(status));
	for (struct supply *supply = supplies; supply < supplies_end; supply++) {
		if (ioctl(supply->pipe, FIONREAD, &unread))
			err(FAILED, "pipe");
		if (unread)
			errx(FAILED, "the program read %d of the secret's %d bytes",
			     supply->length - unread, supply->length);
		explicit_bzero(supply->bytes, supply->length * SPACING);
	}
	report(0);
	for (;;)
		pause();
}

int main(int count, char **words)
{
	char **word = words + 1;
	eventfd_t status;

	for (; *word && strcmp(*word, "--"); word++, supplies_end++)
		if (supplies_end == supplies + MAX_PIPES ||
		    sscanf(*word, "%d:%d", &supplies_end->descriptor, &supplies_end->length) != 2)
			errx(2, USAGE);
	if (word + 1 >= words + count)
		errx(2, USAGE);

	outcome = out_of_the_way(eventfd(0, 0));
	pid_t supervisor = fork();

	if (!supervisor)
		supervise(word + 1);
	if (supervisor < 0 || eventfd_read(outcome, &status))
		err(FAILED, "starting");
	return status - 1;
}
