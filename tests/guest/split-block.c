// SPDX-License-Identifier: GPL-2.0
/* Encrypts zeros under a zero IV through AF_ALG, into a buffer whose first block crosses a page. */
#include <err.h>
#include <linux/if_alg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int count, char **words)
{
	static _Alignas(4096) unsigned char pages[2 * 4096];
	struct sockaddr_alg address = { .salg_family = AF_ALG, .salg_type = "skcipher" };
	unsigned char *data = pages + 4096 - 8, dummy[32] = { 0 };
	struct {
		struct cmsghdr header;
		int direction;
	} control = { { CMSG_LEN(sizeof(int)), SOL_ALG, ALG_SET_OP }, ALG_OP_ENCRYPT };

	if (count != 3)
		errx(2, "usage: split-block CIPHER BYTES");
	int length = atoi(words[2]), cipher = socket(AF_ALG, SOCK_SEQPACKET, 0);
	struct msghdr message = {
		.msg_iov = &(struct iovec){ data, length }, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = sizeof(control),
	};

	snprintf((char *)address.salg_name, sizeof(address.salg_name), "%s", words[1]);
	if (bind(cipher, (struct sockaddr *)&address, sizeof(address)) ||
	    setsockopt(cipher, SOL_ALG, ALG_SET_KEY, dummy, sizeof(dummy)))
		err(1, "%s", words[1]);
	int session = accept(cipher, NULL, NULL);

	if (sendmsg(session, &message, 0) != length || read(session, data, length) != length)
		err(1, "encrypting");
	for (int i = 0; i < length; i++)
		printf("%02x", data[i]);
	return 0;
}
