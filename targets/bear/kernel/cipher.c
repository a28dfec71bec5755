// SPDX-License-Identifier: MIT
/*
 * XTS-AES-128 (IEEE 1619) between the chip and DRAM. Each transfer is one data unit, whose number
 * is its address in DRAM. A block is whole ciphertext before any of it is stored there.
 */
#include "kernel.h"

struct tweak {
	uint32_t words[4];
};

static struct schedule master, data_key, inverse_data_key, tweak_key;

/* The two keys are the encryptions of the blocks 1 and 2, so any size of AES key will do. */
void set_key(const uint32_t *key, unsigned int size)
{
	struct schedule *derived[] = { &data_key, &tweak_key };

	aes_expand(&master, key, size);
	for (uint32_t i = 0; i < 2; i++) {
		uint32_t block[4] = { i + 1, 0, 0, 0 };

		aes_encrypt(&master, block);
		aes_expand(derived[i], block, sizeof(block));
	}
	aes_invert(&inverse_data_key, &data_key);
}

bool has_key(void)
{
	return master.rounds;
}

static struct tweak first_tweak(uint32_t dram)
{
	struct tweak tweak = { { dram, 0, 0, 0 } };

	aes_encrypt(&tweak_key, tweak.words);
	return tweak;
}

static inline __attribute__((always_inline)) void transfer(uint32_t *to, const uint32_t *from,
							   uint32_t size, struct tweak *tweak,
							   bool decrypting)
{
	uint32_t *t = tweak->words;

	for (; size; size -= BLOCK_SIZE, to += 4, from += 4) {
		uint32_t block[4] = { from[0] ^ t[0], from[1] ^ t[1], from[2] ^ t[2], from[3] ^ t[3] };
		uint32_t carry = t[3] >> 31;

		if (decrypting)
			aes_decrypt(&inverse_data_key, block);
		else
			aes_encrypt(&data_key, block);
		for (int i = 0; i < 4; i++)
			to[i] = block[i] ^ t[i];
		for (int i = 3; i; i--)
			t[i] = t[i] << 1 | t[i - 1] >> 31;
		t[0] = t[0] << 1 ^ carry * 0x87;
	}
}

void encrypt_out(uint32_t dram, const void *chip, uint32_t size)
{
	struct tweak tweak = first_tweak(dram);

	transfer((uint32_t *)dram, chip, size, &tweak, false);
}

void decrypt_in(void *chip, uint32_t dram, uint32_t size)
{
	struct tweak tweak = first_tweak(dram);

	transfer(chip, (const uint32_t *)dram, size, &tweak, true);
}

/* For one data unit. It may not fit on the chip, so it passes through a buffer. */
uint32_t time_decryption(uint32_t dram, uint32_t size)
{
	uint32_t buffer[128], start = now();
	struct tweak tweak = first_tweak(dram);

	for (uint32_t piece; size; size -= piece, dram += piece) {
		piece = size < sizeof(buffer) ? size : sizeof(buffer);
		transfer(buffer, (const uint32_t *)dram, piece, &tweak, true);
		__asm__ volatile("" : : "r"(buffer) : "memory");
	}
	return now() - start;
}
