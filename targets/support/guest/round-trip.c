// SPDX-License-Identifier: GPL-2.0
/*
 * Encrypts the bytes 0, 1, 2, ... under an IV of zeros and decrypts them again,
 * printing both results in hex. Unlike dm-crypt, it can ask for any length.
 */
#include <stdlib.h>

#include "af-alg.h"

int main(int count, char **words)
{
	static const uint32_t directions[] = { ALG_OP_ENCRYPT, ALG_OP_DECRYPT };
	static const uint8_t iv[16];
	uint8_t data[256];

	if (count != 5 || strtoul(words[4], NULL, 10) > sizeof(data))
		errx(2, "usage: round-trip CIPHER SLOT KEY-BYTES LENGTH, with a length up to 256");
	int session = open_session(words[1], atoi(words[2]), atoi(words[3])), length = atoi(words[4]);

	for (int i = 0; i < length; i++)
		data[i] = i;
	for (int step = 0; step < 2; step++) {
		crypt_in_place(session, directions[step], iv, data, length);
		for (int i = 0; i < length; i++)
			printf("%02x", data[i]);
		printf("\n");
	}
	return 0;
}
