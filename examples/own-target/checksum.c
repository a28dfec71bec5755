// SPDX-License-Identifier: MIT
/* Reads a key from the test channel, prints its Adler-32 and wipes it. */
#include <stdio.h>
#include <stdlib.h>

#include "channel.h"

#define MODULUS 65521

int main(int count, char **words)
{
	static volatile unsigned char key[255];
	unsigned int length = count == 2 ? atoi(words[1]) : 0, low = 1, high = 0;

	if (!length || length > sizeof(key))
		errx(2, "usage: checksum KEY-BYTES");
	read_channel(key, length);
	for (unsigned int i = 0; i < length; i++) {
		low = (low + key[i]) % MODULUS;
		high = (high + low) % MODULUS;
		key[i] = 0;
	}
	printf("%u\n", high << 16 | low);
	return 0;
}
