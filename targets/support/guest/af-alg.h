/* SPDX-License-Identifier: GPL-2.0 */
/* A cipher of the kernel's crypto API, from user space. */
#include <err.h>
#include <linux/if_alg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A CPU-bound cipher takes only a slot number from its key, and the key's length. */
static int open_session(const char *name, uint8_t slot, uint32_t key_length)
{
	struct sockaddr_alg address = { .salg_family = AF_ALG, .salg_type = "skcipher" };
	uint8_t dummy[64] = { [3] = slot };
	int cipher = socket(AF_ALG, SOCK_SEQPACKET, 0);

	snprintf((char *)address.salg_name, sizeof(address.salg_name), "%s", name);
	if (key_length > sizeof(dummy) || bind(cipher, (struct sockaddr *)&address, sizeof(address)) ||
	    setsockopt(cipher, SOL_ALG, ALG_SET_KEY, dummy, key_length))
		err(1, "%s", name);
	int session = accept(cipher, NULL, NULL);

	close(cipher);
	return session;
}

static void crypt_in_place(int session, uint32_t direction, const uint8_t iv[16], uint8_t *data,
			   uint32_t length)
{
	struct {
		struct cmsghdr direction_header;
		uint32_t direction, padding;
		struct cmsghdr iv_header;
		uint32_t iv_length;
		uint8_t iv[16];
	} control = {
		.direction_header = { CMSG_LEN(4), SOL_ALG, ALG_SET_OP },
		.direction = direction,
		.iv_header = { CMSG_LEN(20), SOL_ALG, ALG_SET_IV },
		.iv_length = 16,
	};
	struct iovec input = { data, length };
	struct msghdr message = {
		.msg_iov = &input, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = sizeof(control),
	};

	memcpy(control.iv, iv, 16);
	if (sendmsg(session, &message, 0) != length || read(session, data, length) != length)
		err(1, "an operation of %u bytes", length);
}
