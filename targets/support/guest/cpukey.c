// SPDX-License-Identifier: GPL-2.0
/*
 * Enters the key of a CPU-bound target. A key record holds what is needed to
 * derive the same key again and to refuse a mistyped passphrase, and no secret.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <termios.h>
#include <unistd.h>

#include "cpukey-uapi.h"

#define USAGE "usage: cpukey [-s SLOT] [-b BITS] [-i ITERATIONS] enrol RECORD\n" \
	      "       cpukey [-s SLOT] unlock RECORD\n"                         \
	      "       cpukey [-s SLOT] [-b BITS] channel\n"                     \
	      "       cpukey forget"
#define RECORD_HEAD "cpukey-record 1 pbkdf2-sha256"
#define DEFAULT_ITERATIONS 600000

/* A terminal line is at most 4096 bytes, so a read never leaves part of one behind. */
static volatile char typed[2][4096];
static struct termios usual_mode;
static bool echo_is_off;
static const char *unfinished_record;

static void leave_nothing(void)
{
	explicit_bzero((void *)typed, sizeof(typed));
	if (echo_is_off)
		tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual_mode);
	if (unfinished_record)
		unlink(unfinished_record);
}

static void interrupted(int number)
{
	leave_nothing();
	_exit(128 + number);
}

/* The kernel wipes its terminal buffers only in line mode without echo, and never a pipe's. */
static void hide_typing(void)
{
	struct termios mode;

	if (tcgetattr(STDIN_FILENO, &usual_mode))
		errx(1, "type the passphrase at a terminal: a pipe or file would keep a copy");
	if (mlockall(MCL_CURRENT) || prctl(PR_SET_DUMPABLE, 0))
		err(1, "locking memory");
	mode = usual_mode;
	mode.c_lflag = (mode.c_lflag & ~ECHO) | ICANON | ECHONL;
	echo_is_off = true;
	if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &mode))
		err(1, "turning echo off");
}

static size_t ask(const char *prompt, volatile char *line)
{
	fputs(prompt, stderr);
	ssize_t length = read(STDIN_FILENO, (void *)line, sizeof(typed[0]));

	if (length > 0 && line[length - 1] == '\n')
		length--;
	if (length < 1 || length > CPUKEY_MAX_PASSPHRASE)
		errx(1, "a passphrase has 1 to %d bytes", CPUKEY_MAX_PASSPHRASE);
	return length;
}

static void ask_passphrase(struct cpukey_entry *entry, bool twice)
{
	hide_typing();
	entry->passphrase = (uintptr_t)typed[0];
	entry->passphrase_length = ask("Passphrase: ", typed[0]);
	if (!twice)
		return;

	/* Not memcmp, which would leave both in vector registers. */
	bool same = ask("Again: ", typed[1]) == entry->passphrase_length;

	for (size_t i = 0; i < entry->passphrase_length; i++)
		same &= typed[0][i] == typed[1][i];
	if (!same)
		errx(1, "the passphrases differ");
}

static void request(int device, unsigned long code, struct cpukey_entry *entry)
{
	if (!ioctl(device, code, entry))
		return;
	if (errno == EKEYREJECTED)
		errx(1, "wrong key");
	if (errno == EBUSY)
		errx(1, "the key is in use; close its volumes first");
	if (errno == EINVAL)
		errx(1, "this target does not take that key, slot, size or iteration count");
	err(1, "entering the key");
}

static void put_hex(int file, const __u8 *bytes, size_t length)
{
	dprintf(file, " ");
	while (length--)
		dprintf(file, "%02x", *bytes++);
}

static bool get_hex(FILE *file, __u8 *bytes, size_t length)
{
	while (length--)
		if (fscanf(file, "%2hhx", bytes++) != 1)
			return false;
	return true;
}

static bool read_record(const char *path, struct cpukey_entry *entry)
{
	FILE *record = fopen(path, "r");
	unsigned int bits;

	if (!record)
		err(1, "%s", path);
	if (fscanf(record, RECORD_HEAD " %u %u", &entry->iterations, &bits) != 2)
		return false;
	entry->length = bits / 8;
	return get_hex(record, entry->salt, sizeof(entry->salt)) &&
	       get_hex(record, entry->check, sizeof(entry->check));
}

static void enrol(int device, const char *path, struct cpukey_entry *entry)
{
	/* Never over another record: without its salt, that volume is lost. */
	int record = open(path, O_WRONLY | O_CREAT | O_EXCL | O_SYNC, 0600);

	if (record < 0)
		err(1, "%s", path);
	unfinished_record = path;
	if (getrandom(entry->salt, sizeof(entry->salt), 0) != sizeof(entry->salt))
		err(1, "making a salt");
	ask_passphrase(entry, true);
	request(device, CPUKEY_ENTER, entry);

	struct cpukey_entry stored = { 0 };

	dprintf(record, RECORD_HEAD " %u %u", entry->iterations, 8 * entry->length);
	put_hex(record, entry->salt, sizeof(entry->salt));
	put_hex(record, entry->check, sizeof(entry->check));
	if (dprintf(record, "\n") != 1 || !read_record(path, &stored) ||
	    memcmp(stored.check, entry->check, sizeof(stored.check)))
		errx(1, "%s could not be written; do not use this key, and run `cpukey forget`", path);
	unfinished_record = NULL;
}

static unsigned int number(const char *text)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (end == text || *end || value > UINT32_MAX)
		errx(2, "%s is not a number", text);
	return value;
}

int main(int count, char **words)
{
	struct cpukey_entry entry = { .iterations = DEFAULT_ITERATIONS };
	unsigned int bits = 8 * CPUKEY_MAX_KEY;

	for (int option; (option = getopt(count, words, "s:b:i:")) != -1;) {
		if (option == 's')
			entry.slot = number(optarg);
		else if (option == 'b')
			bits = number(optarg);
		else if (option == 'i')
			entry.iterations = number(optarg);
		else
			errx(2, USAGE);
	}
	if (optind == count || count - optind > 2 || bits % 8)
		errx(2, USAGE);
	entry.length = bits / 8;

	const char *verb = words[optind], *record = words[optind + 1];
	int device = open("/dev/cpukey", O_RDWR);

	if (device < 0)
		err(1, "/dev/cpukey (is a target's module loaded?)");
	atexit(leave_nothing);
	signal(SIGINT, interrupted);
	signal(SIGQUIT, interrupted);
	signal(SIGTERM, interrupted);
	signal(SIGHUP, interrupted);

	if (record && !strcmp(verb, "enrol")) {
		enrol(device, record, &entry);
	} else if (record && !strcmp(verb, "unlock")) {
		if (!read_record(record, &entry))
			errx(1, "%s is not a version 1 key record", record);
		entry.flags = CPUKEY_MATCH_CHECK;
		ask_passphrase(&entry, false);
		request(device, CPUKEY_ENTER, &entry);
	} else if (!record && !strcmp(verb, "channel")) {
		entry.flags = CPUKEY_FROM_CHANNEL;
		request(device, CPUKEY_ENTER, &entry);
	} else if (!record && !strcmp(verb, "forget")) {
		request(device, CPUKEY_FORGET, NULL);
	} else {
		errx(2, USAGE);
	}
	return 0;
}
