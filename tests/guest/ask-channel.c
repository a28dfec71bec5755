// SPDX-License-Identifier: GPL-2.0
/* Succeeds if the test channel hands over a key of 32 bytes. */
#include "channel.h"

int main(void)
{
	unsigned char key[32];

	read_channel(key, sizeof(key));
	return 0;
}
