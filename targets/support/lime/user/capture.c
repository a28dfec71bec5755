// SPDX-License-Identifier: MIT
/*
 * Captures this machine's RAM with LiME, checks the result and prints its
 * record. `keytrace capture` runs this, and so does a system without Python.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture.h"

#define USAGE "usage: capture [--module FILE] [--overwrite] DISK|NEW-FILE\n" \
	      "       capture [--module FILE] --tcp ADDRESS:PORT"

static const char *first_line(const char *path)
{
	static char line[128];
	FILE *file = fopen(path, "r");

	if (!file || !fgets(line, sizeof(line), file))
		line[0] = '\0';
	if (file)
		fclose(file);
	line[strcspn(line, "\n")] = '\0';
	return line;
}

static void explain_failure(int error, const char *module, const char *destination)
{
	const char *lockdown = first_line("/sys/kernel/security/lockdown");
	bool unsigned_module = error == EKEYREJECTED || error == ENOKEY;

	if ((error == EPERM || unsigned_module) && *lockdown && !strstr(lockdown, "[none]"))
		errx(FAILED, "the kernel is in lockdown, and refuses LiME. Turn Secure Boot off and "
		     "boot without lockdown=, or sign %s with an enrolled key.", module);
	if (unsigned_module)
		errx(FAILED, "the kernel loads only signed modules. Sign %s with an enrolled key.", module);
	if (error == EPERM && !strcmp(first_line("/proc/sys/kernel/modules_disabled"), "1"))
		errx(FAILED, "kernel.modules_disabled is set, so LiME cannot load until a reboot.");
	if (error == ENOEXEC)
		errx(FAILED, "%s was not built for the running kernel. See dmesg.", module);
	if (error == EEXIST)
		errx(FAILED, "LiME is loaded already. Run `rmmod lime` first.");
	errx(FAILED, "the capture to %s failed: %s.", destination, strerror(error));
}

static void run_lime(const char *module, const struct destination *to, struct record *record)
{
	int file = open(module, O_RDONLY);
	char parameters[128];

	if (file < 0)
		err(FAILED, "%s", module);
	/*
	 * With a timeout, one slow page makes LiME fill the rest of its range with zeros.
	 * LiME insists on a path, but it is given no text of the user's.
	 */
	snprintf(parameters, sizeof(parameters),
		 "path=sink format=lime timeout=0 digest=sha256 descriptor=%d", to->image);
	record->started = time(NULL);
	if (syscall(SYS_finit_module, file, parameters, 0))
		explain_failure(errno, module, to->name);
	strncpy(record->sha256, first_line("/sys/module/lime/parameters/sha256"), DIGEST_DIGITS);
	if (syscall(SYS_delete_module, "lime", O_NONBLOCK))
		warn("LiME stays loaded");
	if (strlen(record->sha256) != DIGEST_DIGITS)
		errx(FAILED, "LiME made no digest. The kernel needs CONFIG_CRYPTO_SHA256, and /sys.");
}

int main(int count, char **words)
{
	static const struct option options[] = {
		{ "module", required_argument, NULL, 'm' },
		{ "overwrite", no_argument, NULL, 'o' },
		{ "tcp", required_argument, NULL, 't' },
		{ 0 },
	};
	static struct record record;
	const char *module = "/lib/lime.ko", *receiver = NULL;
	bool overwrite = false;

	for (int option; (option = getopt_long(count, words, "", options, NULL)) != -1;) {
		if (option == 'm')
			module = optarg;
		else if (option == 'o')
			overwrite = true;
		else if (option == 't')
			receiver = optarg;
		else
			errx(FAILED, USAGE);
	}
	if (count - optind != !receiver)
		errx(FAILED, USAGE);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	read_memory_map(&record);
	struct destination to = receiver ? connect_to(receiver) :
					   open_path(words[optind], overwrite, record.bytes);

	run_lime(module, &to, &record);
	const char *text = record_text(&record);

	finish(&to, &record, text);
	fputs(text, stdout);
	return 0;
}
