// SPDX-License-Identifier: GPL-2.0
/*
 * Where LiME's output goes. LiME's own disk.c always ends up in the page cache:
 * it tries direct I/O with a write of three bytes, which no device accepts.
 * This gathers the stream into whole blocks, in one buffer that is wiped after
 * each write, and sends them to a descriptor that the loader has opened.
 */
#include <linux/bvec.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/uio.h>

#define BUFFER_ORDER 6
#define BUFFER_SIZE (PAGE_SIZE << BUFFER_ORDER)
#define PADDED_TO 4096

static int descriptor = -1;
module_param(descriptor, int, 0);
MODULE_PARM_DESC(descriptor, "a socket, or a file or device that is open for direct I/O");

static char digest_text[65];
module_param_string(sha256, digest_text, sizeof(digest_text), 0400);
MODULE_PARM_DESC(sha256, "LiME's digest of the image, once it is taken");

int lime_dump(void);

static struct file *destination;
static struct page *buffer;
static size_t filled;
static loff_t position;
static int failure;
static bool image_is_done;

static int write_buffer(size_t size)
{
	struct bio_vec block = { .bv_page = buffer, .bv_len = size };
	struct iov_iter rest;

	for (size_t done = 0; done < size;) {
		ssize_t written;

		if (fatal_signal_pending(current))
			return -EINTR;
		iov_iter_bvec(&rest, WRITE, &block, 1, size);
		iov_iter_advance(&rest, done);
		written = vfs_iter_write(destination, &rest, &position, 0);
		if (written <= 0)
			return written ?: -ENOSPC;
		done += written;
	}
	return 0;
}

static void flush(void)
{
	if (!failure)
		failure = write_buffer(round_up(filled, PADDED_TO));
	memzero_explicit(page_address(buffer), BUFFER_SIZE);
	filled = 0;
	cond_resched();
}

int setup_disk(char *path, int dio)
{
	return 0;
}

/* LiME writes the image, closes it, and then writes the digest. */
ssize_t write_vaddr_disk(void *bytes, size_t size)
{
	if (image_is_done) {
		memcpy(digest_text, bytes, min(size, sizeof(digest_text) - 1));
		return size;
	}
	for (size_t done = 0, step; done < size; done += step) {
		step = min_t(size_t, size - done, BUFFER_SIZE - filled);
		memmove(page_address(buffer) + filled, bytes + done, step);
		filled += step;
		if (filled == BUFFER_SIZE)
			flush();
	}
	/* Never the failure itself: LiME would retry EINTR and EAGAIN for ever. */
	return failure ? -EIO : size;
}

void cleanup_disk(void)
{
	flush();
	image_is_done = true;
}

static int __init sink_init(void)
{
	int error = -ENOMEM;

	destination = fget(descriptor);
	if (!destination)
		return -EBADF;
	buffer = alloc_pages(GFP_KERNEL | __GFP_COMP | __GFP_ZERO, BUFFER_ORDER);
	if (buffer) {
		error = lime_dump() ?: failure;
		__free_pages(buffer, BUFFER_ORDER);
	}
	fput(destination);
	return error;
}

static void __exit sink_exit(void)
{
}

module_init(sink_init);
module_exit(sink_exit);
