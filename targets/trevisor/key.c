// SPDX-License-Identifier: GPL-2.0
/* Takes the key into DR0-3, and runs TRESOR's AES under it without the guest's noticing. */
#include <linux/errno.h>

#include "stage.h"
#include "trevisor.h"

#define ARGUMENT "trevisor_key="
#define X87_SSE_AND_AVX 7
#define VECTOR_STATE 0xe6 /* SSE, AVX and AVX-512 */

typedef void cbc(u8 *to, const u8 *from, u32 length, u64 iv[2]);
cbc cpukey_aes128_cbc_decrypt, cpukey_aes192_cbc_decrypt, cpukey_aes256_cbc_decrypt;
cbc cpukey_aes128_cbc_encrypt, cpukey_aes192_cbc_encrypt, cpukey_aes256_cbc_encrypt;

static cbc *const routines[][2] = {
	{ cpukey_aes128_cbc_decrypt, cpukey_aes128_cbc_encrypt },
	{ cpukey_aes192_cbc_decrypt, cpukey_aes192_cbc_encrypt },
	{ cpukey_aes256_cbc_decrypt, cpukey_aes256_cbc_encrypt },
};

/* It comes from the boot loader, so that a wrong key is refused even after power-off. */
static struct {
	u8 length, check[CPUKEY_CHECK_SIZE];
} wanted;

static u8 hex_digit(char digit)
{
	if (digit >= '0' && digit <= '9')
		return digit - '0';
	if (digit >= 'a' && digit <= 'f')
		return digit - 'a' + 10;
	panic(ARGUMENT " needs the key's length and check value, as 34 hex digits");
}

void key_init(const char *text)
{
	while (memcmp(text, ARGUMENT, sizeof(ARGUMENT) - 1))
		if (!*text++)
			panic("the command line has no " ARGUMENT);
	text += sizeof(ARGUMENT) - 1;
	for (size_t i = 0; i < 2 * sizeof(wanted); i++)
		((u8 *)&wanted)[i / 2] |= hex_digit(text[i]) << (i % 2 ? 0 : 4);
	if (wanted.length != 16 && wanted.length != 24 && wanted.length != 32)
		panic("an AES key has 16, 24 or 32 bytes");
}

static void enable_vectors(u64 features)
{
	asm volatile("xsetbv" : : "c"(0), "a"((u32)features), "d"((u32)(features >> 32)));
}

void enter_key(struct cpu *cpu)
{
	u8 check[CPUKEY_CHECK_SIZE];
	const struct cpukey_source source = { wanted.length, NULL, wanted.check, check };
	struct cpukey_identity identity = { 0 };
	int error;

	enable_vectors(X87_SSE_AND_AVX);
	while ((error = cpukey_stage(&source, &identity))) {
		cpukey_wipe_registers();
		if (error == -EKEYREJECTED)
			print("trevisor: that is not this disk's key\r\n");
		udelay(5000);
	}
	cpukey_save_debug_registers();
	cpukey_wipe_registers();
	cpu->has_key = true;
}

void wipe_key(void)
{
	asm volatile("mov %0, %%dr0; mov %0, %%dr1; mov %0, %%dr2; mov %0, %%dr3" : : "r"(0ull));
}

/* In place, with each sector's number as its IV: dm-crypt's aes-cbc-plain64. False if the key has changed. */
bool crypt_sectors(struct cpu *cpu, bool encrypt, u8 *data, u64 first, u32 count)
{
	bool is_intact = true;
	cbc *routine = routines[wanted.length / 8 - 2][encrypt];
	u64 guest_features = __builtin_ia32_xgetbv(0);

	/* An exit saves no vector register, and the guest may not even have turned AVX on. */
	enable_vectors(guest_features | X87_SSE_AND_AVX);
	__builtin_ia32_xsave64(cpu->guest_vectors, VECTOR_STATE);
	for (u64 sector = first; is_intact && sector < first + count; sector++, data += SECTOR) {
		u64 iv[2] = { sector, 0 };

		cpukey_load_debug_registers();
		is_intact = cpukey_has_check(wanted.check, wanted.length);
		if (is_intact)
			routine(data, data, SECTOR, iv);
	}
	cpukey_wipe_registers();
	__builtin_ia32_xrstor64(cpu->guest_vectors, VECTOR_STATE);
	enable_vectors(guest_features);
	if (!is_intact)
		print("trevisor: a key register has changed; suspend or reboot to enter the key again\r\n");
	return is_intact;
}
