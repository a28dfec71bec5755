// SPDX-License-Identifier: GPL-2.0
/*
 * Times one atomic section of TRESOR and of Loop-Amnesia beside OpenSSL, and
 * prints their medians in nanoseconds. Only the key's load differs from the guest's
 * code: it comes from memory here, since DR0-3 and MSRs are privileged.
 */
#include <err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define ROUNDS 150
#define CALLS 500

typedef void mode_function(uint8_t *dst, const uint8_t *src, unsigned bytes, uint8_t *iv, unsigned skip);

mode_function cpukey_aes128_cbc_encrypt, cpukey_aes128_cbc_decrypt;
mode_function cpukey_aes256_cbc_encrypt, cpukey_aes256_cbc_decrypt;
mode_function cpukey_aes128_xts_encrypt, cpukey_aes128_xts_decrypt;
void cpukey_stage_memory(const uint8_t *key), cpukey_wipe_registers(void);
void cpukey_encrypt_probe(uint8_t *check, unsigned length);
bool cpukey_has_check(const uint8_t *check, unsigned length);
void amnesia_prepare_wrap(void), amnesia_wrap(uint8_t *wrapped), amnesia_unwrap(const uint8_t *wrapped);

static const struct {
	const char *name;
	mode_function *direction[2];
} modes[] = {
	{ "aes-128-cbc", { cpukey_aes128_cbc_decrypt, cpukey_aes128_cbc_encrypt } },
	{ "aes-256-cbc", { cpukey_aes256_cbc_decrypt, cpukey_aes256_cbc_encrypt } },
	{ "aes-128-xts", { cpukey_aes128_xts_decrypt, cpukey_aes128_xts_encrypt } },
};

static _Alignas(4096) uint8_t input[4096], output[4096];
static uint8_t key[32], master[32], wrapped[32], iv[16], key_check[16], master_check[16];
static mode_function *ours;
static EVP_CIPHER_CTX *theirs;
static int bytes, skip;

static void openssl(void)
{
	int written;

	EVP_CipherUpdate(theirs, output, &written, input, bytes);
}

static void tresor(void)
{
	cpukey_stage_memory(key);
	if (cpukey_has_check(key_check, 32))
		ours(output, input, bytes, iv, skip);
	cpukey_wipe_registers();
}

static void amnesia(void)
{
	cpukey_stage_memory(master);
	if (cpukey_has_check(master_check, 16)) {
		amnesia_unwrap(wrapped);
		ours(output, input, bytes, iv, skip);
	}
	cpukey_wipe_registers();
}

static void (*const contenders[])(void) = { openssl, tresor, amnesia };

static void check_agreement(void)
{
	uint8_t reference[sizeof(output)];

	for (int who = 0; who < 3; who++) {
		memset(iv, 0, sizeof(iv));
		memset(output, 0, sizeof(output));
		contenders[who]();
		if (!who)
			memcpy(reference, output, bytes);
		if (memcmp(reference, output, bytes))
			errx(1, "the output differs from OpenSSL's");
	}
}

static double nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int count, char **words)
{
	static double times[3][ROUNDS];

	if (count != 5)
		errx(2, "usage: aes CIPHER ENCRYPT BYTES SKIPPED-BLOCKS");
	for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++)
		if (!strcmp(words[1], modes[i].name))
			ours = modes[i].direction[!!atoi(words[2])];
	bytes = atoi(words[3]);
	theirs = EVP_CIPHER_CTX_new();
	RAND_bytes(key, sizeof(key));
	RAND_bytes(master, 16);
	RAND_bytes(input, sizeof(input));
	if (!ours || bytes > (int)sizeof(input) ||
	    !EVP_CipherInit(theirs, EVP_get_cipherbyname(words[1]), key, iv, atoi(words[2])))
		errx(2, "no such cipher or size");
	EVP_CIPHER_CTX_set_padding(theirs, 0);

	cpukey_stage_memory(master);
	cpukey_encrypt_probe(master_check, 16);
	amnesia_prepare_wrap();
	cpukey_stage_memory(key);
	cpukey_encrypt_probe(key_check, 32);
	amnesia_wrap(wrapped);
	check_agreement();
	skip = atoi(words[4]);

	for (int round = 0; round < ROUNDS; round++) {
		for (int who = 0; who < 3; who++) {
			double start = nanoseconds();

			for (int call = 0; call < CALLS; call++)
				contenders[who]();
			times[who][round] = (nanoseconds() - start) / CALLS;
		}
	}
	for (int who = 0; who < 3; who++) {
		qsort(times[who], ROUNDS, sizeof(double), ascending);
		printf("%f ", times[who][ROUNDS / 2]);
	}
	return 0;
}
