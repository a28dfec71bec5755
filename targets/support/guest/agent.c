// SPDX-License-Identifier: GPL-2.0
/*
 * The guest's init. It runs shell commands for the host on the second serial
 * port, which survives both S3 and a resume in a new machine.
 *
 *	guest:	"ready\n", once
 *	host:	"LENGTH\n" and the command
 *	guest:	"STATUS LENGTH\n" and the command's output
 */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

static void mount_filesystem(const char *type, const char *path)
{
	mkdir(path, 0755);
	if (mount(type, path, type, 0, NULL))
		err(1, "mount %s", path);
}

static int open_port(void)
{
	struct termios mode;
	int port = open("/dev/ttyS1", O_RDWR | O_NOCTTY | O_CLOEXEC);

	if (port < 0 || tcgetattr(port, &mode))
		err(1, "/dev/ttyS1");
	cfmakeraw(&mode);
	cfsetspeed(&mode, B115200);
	if (tcsetattr(port, TCSANOW, &mode))
		err(1, "/dev/ttyS1");
	return port;
}

static int run(const char *command, int output)
{
	int status;
	pid_t ended, child = vfork();

	if (child < 0)
		err(1, "vfork");
	if (!child) {
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
		execl("/bin/busybox", "sh", "-c", command, NULL);
		_exit(127);
	}
	/* Init inherits every background job, so it reaps those too. */
	do
		ended = wait(&status);
	while (ended != child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void serve(FILE *requests, FILE *replies)
{
	size_t length;

	if (fscanf(requests, "%zu", &length) != 1 || fgetc(requests) != '\n')
		errx(1, "bad request");
	char *command = calloc(length + 1, 1);
	if (!command || fread(command, 1, length, requests) != length)
		errx(1, "bad request");

	/* A file, since a pipe would stay open for as long as a background job does. */
	int output = memfd_create("output", MFD_CLOEXEC);
	int status = run(command, output);
	off_t size = lseek(output, 0, SEEK_END);
	char *text = calloc(size + 1, 1);

	if (!text || pread(output, text, size, 0) != size)
		err(1, "output");
	fprintf(replies, "%d %jd\n", status, (intmax_t)size);
	fwrite(text, 1, size, replies);
	fflush(replies);
	close(output);
	free(text);
	free(command);
}

int main(void)
{
	mount_filesystem("devtmpfs", "/dev");
	mount_filesystem("proc", "/proc");
	mount_filesystem("sysfs", "/sys");
	mkdir("/tmp", 0777);
	chmod("/tmp", 01777);
	setenv("PATH", "/bin", 1);

	int port = open_port();
	FILE *requests = fdopen(port, "r"), *replies = fdopen(port, "w");

	fputs("ready\n", replies);
	fflush(replies);
	for (;;)
		serve(requests, replies);
}
