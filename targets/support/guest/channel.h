/* SPDX-License-Identifier: MIT */
/* Takes a key from the test channel, in user space. */
#include <err.h>
#include <linux/serial_reg.h>
#include <sys/io.h>

#include "cpukey-uapi.h"

static unsigned char channel_byte(void)
{
	while (!(inb(CHANNEL_PORT + UART_LSR) & UART_LSR_DR))
		;
	return inb(CHANNEL_PORT + UART_RX);
}

/* Byte by byte, so that `key` is the only copy. */
static void read_channel(volatile unsigned char *key, int length)
{
	if (ioperm(CHANNEL_PORT, 8, 1))
		err(1, "test channel");
	outb(length, CHANNEL_PORT + UART_TX);
	if (channel_byte() != CHANNEL_OFFER)
		errx(1, "the test channel offers no key of %d bytes", length);
	while (length--)
		*key++ = channel_byte();
}
