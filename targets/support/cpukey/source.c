// SPDX-License-Identifier: GPL-2.0
/* Brings a key from its source to the stage, and says which key it is. */
#include <linux/errno.h>
#include <linux/serial_reg.h>

#include "stage.h"

#define CHANNEL_POLL_US 10
#define CHANNEL_PATIENCE_US 20000000

static int await_byte(void)
{
	for (int waited = 0; waited < CHANNEL_PATIENCE_US; waited += CHANNEL_POLL_US) {
		if (inb(CHANNEL_PORT + UART_LSR) & UART_LSR_DR)
			return 0;
		udelay(CHANNEL_POLL_US);
	}
	return -ETIMEDOUT;
}

static int stage_from_channel(unsigned int length)
{
	outb(length, CHANNEL_PORT + UART_TX);
	if (await_byte())
		return -ETIMEDOUT;
	/* A machine with no such port reads 0xff for ever, which must not become a key. */
	if (inb(CHANNEL_PORT + UART_RX) != CHANNEL_OFFER)
		return -ENOKEY;

	for (unsigned int i = 0; i < CPUKEY_MAX_KEY; i++) {
		if (i < length && await_byte())
			return -ETIMEDOUT;
		cpukey_shift_in(i < length ? CHANNEL_PORT + UART_RX : 0);
	}
	return 0;
}

/* `identity` is filled in if it is blank, and otherwise names the only key to accept. */
int cpukey_stage(const struct cpukey_source *source, struct cpukey_identity *identity)
{
	if (source->memory) {
		cpukey_stage_memory(source->memory);
	} else {
		int error = stage_from_channel(source->length);

		if (error)
			return error;
	}

	if (source->required && !cpukey_has_check(source->required, source->length))
		return -EKEYREJECTED;
	if (identity->length && !cpukey_has_check(identity->check, source->length))
		return -EKEYREJECTED;

	cpukey_encrypt_probe(identity->check, source->length);
	identity->halves_equal = cpukey_halves_equal();
	identity->length = source->length;
	memcpy(source->check, identity->check, CPUKEY_CHECK_SIZE);
	return 0;
}
