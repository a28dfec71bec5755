// SPDX-License-Identifier: MIT
/*
 * AES (FIPS 197) by table. ARM rotates an operand for free, so one table serves each direction.
 * The tables are on the chip, and their addresses never show on the memory bus.
 */
#include "kernel.h"

struct direction {
	uint32_t column[256]; /* a byte in row 0, substituted and mixed */
	uint8_t substitute[256];
};

static struct direction forward, backward;

static uint32_t rotate(uint32_t word, unsigned int bits)
{
	return word << bits | word >> (32 - bits);
}

static uint32_t multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; b; b >>= 1, a = a << 1 ^ (a >> 7) * 0x11b)
		product ^= b & 1 ? a : 0;
	return product;
}

static uint32_t column_of(uint32_t byte, uint32_t factors)
{
	uint32_t column = 0;

	for (unsigned int shift = 0; shift < 32; shift += 8)
		column |= multiply(byte, factors >> shift & 0xff) << shift;
	return column;
}

static void add_to_tables(uint8_t byte, uint32_t inverse)
{
	uint32_t spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
	uint8_t image = spread ^ spread >> 8 ^ 0x63;

	forward.substitute[byte] = image;
	forward.column[byte] = column_of(image, 0x03010102);
	backward.substitute[image] = byte;
	backward.column[image] = column_of(byte, 0x0b0d090e);
}

void aes_make_tables(void)
{
	uint32_t power = 1, inverse = 1;

	add_to_tables(0, 0);
	/* 3 generates the field, and 0xf6 is its inverse. */
	do {
		add_to_tables(power, inverse);
		power = multiply(power, 3);
		inverse = multiply(inverse, 0xf6);
	} while (power != 1);
}

/* Both take row 0 from `a`, row 1 from `b`, and so on. */
static inline uint32_t substituted(const struct direction *way, uint32_t a, uint32_t b, uint32_t c,
				   uint32_t d)
{
	const uint8_t *table = way->substitute;

	return table[a & 0xff] | table[b >> 8 & 0xff] << 8 | table[c >> 16 & 0xff] << 16 |
	       (uint32_t)table[d >> 24] << 24;
}

static inline uint32_t mixed(const struct direction *way, uint32_t a, uint32_t b, uint32_t c,
			     uint32_t d)
{
	const uint32_t *table = way->column;

	return table[a & 0xff] ^ rotate(table[b >> 8 & 0xff], 8) ^
	       rotate(table[c >> 16 & 0xff], 16) ^ rotate(table[d >> 24], 24);
}

static uint32_t substitute_word(uint32_t word)
{
	return substituted(&forward, word, word, word, word);
}

void aes_expand(struct schedule *schedule, const uint32_t *key, unsigned int size)
{
	unsigned int length = size / 4;
	uint32_t *words = schedule->words, constant = 1;

	schedule->rounds = length + 6;
	for (unsigned int i = 0; i < length; i++)
		words[i] = key[i];
	for (unsigned int i = length, phase = 0; i < 4 * (schedule->rounds + 1); i++) {
		uint32_t word = words[i - 1];

		if (phase == 0) {
			word = substitute_word(rotate(word, 24)) ^ constant;
			constant = multiply(constant, 2);
		} else if (phase == 4 && length == 8) {
			word = substitute_word(word);
		}
		words[i] = words[i - length] ^ word;
		phase = phase + 1 == length ? 0 : phase + 1;
	}
}

/* For the equivalent inverse cipher. */
void aes_invert(struct schedule *inverse, const struct schedule *schedule)
{
	unsigned int rounds = inverse->rounds = schedule->rounds;

	for (unsigned int i = 0; i < 4 * (rounds + 1); i++) {
		uint32_t word = schedule->words[4 * (rounds - i / 4) + i % 4];
		uint32_t image = substitute_word(word);
		bool is_inner = i >= 4 && i < 4 * rounds;

		inverse->words[i] = is_inner ? mixed(&backward, image, image, image, image) : word;
	}
}

/* The rows shift one way in encryption and the other in decryption. */
#define ROUND(step)                                                                       \
	do {                                                                              \
		uint32_t w = step(way, a, decrypting ? d : b, c, decrypting ? b : d);     \
		uint32_t x = step(way, b, decrypting ? a : c, d, decrypting ? c : a);     \
		uint32_t y = step(way, c, decrypting ? b : d, a, decrypting ? d : b);     \
		uint32_t z = step(way, d, decrypting ? c : a, b, decrypting ? a : c);     \
		key += 4;                                                                 \
		a = w ^ key[0], b = x ^ key[1], c = y ^ key[2], d = z ^ key[3];           \
	} while (0)

static inline __attribute__((always_inline)) void crypt(const struct schedule *schedule,
							uint32_t block[4], bool decrypting)
{
	const struct direction *way = decrypting ? &backward : &forward;
	const uint32_t *key = schedule->words, *last_mixed = key + 4 * (schedule->rounds - 1);
	uint32_t a = block[0] ^ key[0], b = block[1] ^ key[1];
	uint32_t c = block[2] ^ key[2], d = block[3] ^ key[3];

	/* Hidden, so that the compiler indexes from the table and not from the start of all data. */
	__asm__("" : "+r"(way));
	while (key != last_mixed)
		ROUND(mixed);
	ROUND(substituted);
	block[0] = a, block[1] = b, block[2] = c, block[3] = d;
}

void aes_encrypt(const struct schedule *schedule, uint32_t block[4])
{
	crypt(schedule, block, false);
}

void aes_decrypt(const struct schedule *inverse, uint32_t block[4])
{
	crypt(inverse, block, true);
}
