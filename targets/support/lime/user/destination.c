// SPDX-License-Identifier: MIT
/*
 * A capture goes to a new file, with its record in FILE.json. On a device or a
 * connection, the record follows the image at the next whole block.
 */
#define OPENSSL_API_COMPAT 10100 /* The EVP calls would make the program five times as large. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "capture.h"

#define ACCEPTED 'Y' /* as in scenarios/lab/receiving.py */
#define PATIENCE_SECONDS 120

static const char *unfinished[2];

/* Part of a capture would pass for a whole one. */
static void remove_unfinished(void)
{
	for (int i = 0; i < 2; i++)
		if (unfinished[i])
			unlink(unfinished[i]);
}

static void refuse_device_in_ram(const char *name, dev_t device)
{
	char link[64], path[512] = "";

	snprintf(link, sizeof(link), "/sys/dev/block/%u:%u", major(device), minor(device));
	if (readlink(link, path, sizeof(path) - 1) > 0 &&
	    (strstr(path, "/block/loop") || strstr(path, "/block/ram") || strstr(path, "/block/zram")))
		errx(FAILED, "%s is on a loop device or RAM disk, which would copy the capture into RAM. "
		     "Name a real disk.", name);
}

static void require_room(const char *name, uint64_t room, uint64_t bytes)
{
	uint64_t needed = whole_blocks(bytes) + RECORD_SIZE;

	if (room < needed)
		errx(FAILED, "%s has room for %" PRIu64 " bytes, and the capture needs %" PRIu64 ".",
		     name, room, needed);
}

static int open_device(const char *path, dev_t number, bool overwrite, uint64_t bytes)
{
	refuse_device_in_ram(path, number);
	if (!overwrite)
		errx(FAILED, "%s is a disk, and a capture destroys what it holds. "
		     "Add --overwrite if that is what you want.", path);

	int device = open(path, O_RDWR | O_DIRECT | O_EXCL);

	if (device < 0 && errno == EBUSY)
		errx(FAILED, "%s is mounted or otherwise in use. Name another disk.", path);
	if (device < 0)
		err(FAILED, "%s", path);
	require_room(path, lseek(device, 0, SEEK_END), bytes);
	return device;
}

static int create(const char *path, const char **note)
{
	int file = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);

	if (file < 0 && errno == EEXIST)
		errx(FAILED, "%s exists, and a capture never replaces a file. Name a new one.", path);
	if (file < 0)
		err(FAILED, "%s", path);
	*note = path;
	return file;
}

struct destination open_path(const char *path, bool overwrite, uint64_t bytes)
{
	struct statfs filesystem;
	struct stat status;
	char *record_path;

	if (!stat(path, &status) && S_ISBLK(status.st_mode))
		return (struct destination){
			TO_DEVICE, path, open_device(path, status.st_rdev, overwrite, bytes), -1
		};

	atexit(remove_unfinished);
	int image = create(path, &unfinished[0]);

	if (fstat(image, &status) || fstatfs(image, &filesystem) ||
	    asprintf(&record_path, "%s.json", path) < 0)
		err(FAILED, "%s", path);
	refuse_device_in_ram(path, status.st_dev);
	/* tmpfs accepts O_DIRECT and ignores it, and the other two may sit on anything. */
	if (filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == OVERLAYFS_SUPER_MAGIC ||
	    filesystem.f_type == FUSE_SUPER_MAGIC || fcntl(image, F_SETFL, O_DIRECT))
		errx(FAILED, "%s is on a filesystem without direct I/O, which would copy the capture "
		     "into RAM. Name a disk, or a file on one.", path);
	require_room(path, filesystem.f_bavail * filesystem.f_bsize, bytes);
	return (struct destination){ TO_FILE, path, image, create(record_path, &unfinished[1]) };
}

/* We connect, where LiME would listen and hand RAM to whoever came first. */
struct destination connect_to(const char *receiver)
{
	struct sockaddr_in peer = { .sin_family = AF_INET };
	struct timeval patience = { PATIENCE_SECONDS, 0 };
	unsigned int port;
	char address[16], more;

	if (sscanf(receiver, "%15[0-9.]:%5u%c", address, &port, &more) != 2 || port > UINT16_MAX ||
	    inet_pton(AF_INET, address, &peer.sin_addr) != 1)
		errx(FAILED, "%s is not an IPv4 address and port, such as 192.0.2.1:4444.", receiver);
	peer.sin_port = htons(port);

	int line = socket(AF_INET, SOCK_STREAM, 0);

	if (line < 0 || setsockopt(line, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) ||
	    setsockopt(line, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) ||
	    connect(line, (struct sockaddr *)&peer, sizeof(peer)))
		err(FAILED, "cannot reach `keytrace receive` at %s", receiver);
	return (struct destination){ TO_RECEIVER, receiver, line, -1 };
}

static bool reads_back(int image, const struct record *record)
{
	static unsigned char chunk[64 * BLOCK] __attribute__((aligned(BLOCK)));
	unsigned char digest[SHA256_DIGEST_LENGTH];
	char digits[DIGEST_DIGITS + 1];
	SHA256_CTX hash;

	SHA256_Init(&hash);
	for (uint64_t done = 0, step; done < record->bytes; done += step) {
		step = record->bytes - done < sizeof(chunk) ? record->bytes - done : sizeof(chunk);
		if (pread(image, chunk, whole_blocks(step), done) < (ssize_t)step)
			break;
		SHA256_Update(&hash, chunk, step);
	}
	SHA256_Final(digest, &hash);
	explicit_bzero(chunk, sizeof(chunk));
	for (size_t i = 0; i < sizeof(digest); i++)
		sprintf(digits + 2 * i, "%02x", digest[i]);
	return !strcmp(digits, record->sha256);
}

void finish(const struct destination *to, const struct record *record, const char *text)
{
	char answer;

	if (to->kind == TO_RECEIVER) {
		if (write(to->image, text, RECORD_SIZE) != RECORD_SIZE ||
		    read(to->image, &answer, 1) != 1 || answer != ACCEPTED)
			errx(FAILED, "%s did not accept the capture. See its message.", to->name);
		return;
	}
	if (fsync(to->image))
		err(FAILED, "writing %s", to->name);
	if (!reads_back(to->image, record))
		errx(FAILED, "%s does not hold what LiME wrote: the digests differ. "
		     "Capture again, to another disk.", to->name);

	bool failed = to->kind == TO_DEVICE ?
		pwrite(to->image, text, RECORD_SIZE, whole_blocks(record->bytes)) != RECORD_SIZE :
		ftruncate(to->image, record->bytes) || dprintf(to->record, "%s", text) < 0 ||
			fsync(to->record);

	if (failed || fsync(to->image))
		err(FAILED, "writing the record of %s", to->name);
	unfinished[0] = unfinished[1] = NULL;
}
