// SPDX-License-Identifier: GPL-2.0
/*
 * Tries one way in which a process might reach the key registers, as the given
 * user. Whatever it reads it prints, so that a leak lands in RAM and in a log.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

static long watched;

static void report(const char *attempt, long outcome)
{
	printf("%s %s\n", attempt, outcome < 0 ? strerrorname_np(errno) : "allowed");
}

static int in_child(void (*action)(void))
{
	int status;

	fflush(stdout);
	if (!fork()) {
		action();
		exit(0);
	}
	wait(&status);
	return status;
}

static void try_ptrace(void)
{
	pid_t child = fork();

	if (!child) {
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		raise(SIGSTOP);
		_exit(0);
	}
	waitpid(child, NULL, 0);
	for (int n = 0; n < 4; n++) {
		size_t offset = offsetof(struct user, u_debugreg) + n * sizeof(long);

		printf("read %016lx\n", ptrace(PTRACE_PEEKUSER, child, offset, NULL));
		report("write", ptrace(PTRACE_POKEUSER, child, offset, &watched));
	}
	report("enable", ptrace(PTRACE_POKEUSER, child, offsetof(struct user, u_debugreg[7]), 1));
	kill(child, SIGKILL);
}

static void try_perf(void)
{
	struct perf_event_attr breakpoint = {
		.size = sizeof(breakpoint),
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = HW_BREAKPOINT_W,
		.bp_addr = (unsigned long)&watched,
		.bp_len = HW_BREAKPOINT_LEN_8,
		.exclude_kernel = 1,
	};
	struct perf_event_attr counter = { .size = sizeof(counter), .exclude_kernel = 1 };

	report("breakpoint", syscall(SYS_perf_event_open, &breakpoint, 0, -1, -1, 0));
	report("counter", syscall(SYS_perf_event_open, &counter, 0, -1, -1, 0));
}

static void try_core(void)
{
	struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };
	char folder[] = "/tmp/core-XXXXXX";

	if (setrlimit(RLIMIT_CORE, &unlimited) || !mkdtemp(folder) || chdir(folder))
		err(1, "preparing to dump core");
	if (!WCOREDUMP(in_child(abort)))
		errx(1, "no core was dumped");
	puts("dumped");
}

static void try_msr(void)
{
	/* The time stamp counter, which shows that the device works, then each bank of key MSRs. */
	static const uint32_t numbers[] = { 0x10, 0xc1, 0x309, 0xc0010004, 0x208, 0x20f };
	int device = open("/dev/cpu/0/msr", O_RDWR);
	uint64_t value = 0;

	report("open", device);
	for (size_t i = 0; device >= 0 && i < sizeof(numbers) / sizeof(*numbers); i++) {
		printf("%#x ", numbers[i]);
		report("read", pread(device, &value, sizeof(value), numbers[i]));
		printf("value %016lx\n", value);
		if (i)
			report("write", pwrite(device, &value, sizeof(value), numbers[i]));
	}
}

static void read_counter(void)
{
	printf("value %016llx\n", __rdpmc(0));
}

static void try_rdpmc(void)
{
	puts(WIFSIGNALED(in_child(read_counter)) ? "rdpmc faulted" : "rdpmc allowed");
}

static void write_file(const char *path, const char *text)
{
	int file = open(path, O_WRONLY);

	report("write", file < 0 ? file : write(file, text, strlen(text)));
}

static void try_warn(void)
{
	write_file("/proc/warn", "1");
}

static void try_sysrq(void)
{
	/* Every CPU's backtrace; this CPU's registers and performance counters. */
	write_file("/proc/sysrq-trigger", "l");
	write_file("/proc/sysrq-trigger", "p");
}

static void try_hotplug(void)
{
	write_file("/sys/devices/system/cpu/cpu1/online", "0");
	write_file("/sys/devices/system/cpu/cpu1/online", "1");
}

int main(int count, char **words)
{
	static const struct {
		const char *name;
		void (*attempt)(void);
	} probes[] = {
		{ "ptrace", try_ptrace }, { "perf", try_perf }, { "core", try_core },
		{ "warn", try_warn },	  { "sysrq", try_sysrq }, { "hotplug", try_hotplug },
		{ "msr", try_msr },	  { "rdpmc", try_rdpmc },
	};

	for (size_t i = 0; count == 3 && i < sizeof(probes) / sizeof(*probes); i++) {
		if (strcmp(words[1], probes[i].name))
			continue;
		/* Changing user would otherwise forbid both ptrace and core dumps. */
		if (setgid(atoi(words[2])) || setuid(atoi(words[2])) || prctl(PR_SET_DUMPABLE, 1))
			err(1, "becoming user %s", words[2]);
		probes[i].attempt();
		return 0;
	}
	errx(2, "usage: probe NAME UID");
}
