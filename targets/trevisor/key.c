// SPDX-License-Identifier: GPL-2.0
/* Takes the key into DR0-3, and runs TRESOR's AES under it without the guest's noticing. */
#include <linux/errno.h>

#include "stage.h"
#include "trevisor.h"

#define KEY_ARGUMENT "trevisor_key="
#define MODE_ARGUMENT "trevisor_mode="
#define X87_SSE_AND_AVX 7
#define VECTOR_STATE 0xe6 /* SSE, AVX and AVX-512 */

typedef void mode(u8 *to, const u8 *from, u32 length, u64 iv[2], u32 skipped_blocks);
mode cpukey_aes128_cbc_decrypt, cpukey_aes192_cbc_decrypt, cpukey_aes256_cbc_decrypt;
mode cpukey_aes128_cbc_encrypt, cpukey_aes192_cbc_encrypt, cpukey_aes256_cbc_encrypt;
mode cpukey_aes128_xts_decrypt, cpukey_aes128_xts_encrypt;

static mode *const xts[2] = { cpukey_aes128_xts_decrypt, cpukey_aes128_xts_encrypt };
static mode *const cbc[][2] = {
	{ cpukey_aes128_cbc_decrypt, cpukey_aes128_cbc_encrypt },
	{ cpukey_aes192_cbc_decrypt, cpukey_aes192_cbc_encrypt },
	{ cpukey_aes256_cbc_decrypt, cpukey_aes256_cbc_encrypt },
};

/* It comes from the boot loader, so that a wrong key is refused even after power-off. */
static struct {
	u8 length, check[CPUKEY_CHECK_SIZE];
} wanted;
static mode *const *routines;

static u8 hex_digit(char digit)
{
	if (digit >= '0' && digit <= '9')
		return digit - '0';
	if (digit >= 'a' && digit <= 'f')
		return digit - 'a' + 10;
	panic(KEY_ARGUMENT " needs the key's length and check value, as 34 hex digits");
}

static const char *text_after(const char *text, const char *name, size_t length)
{
	while (memcmp(text, name, length))
		if (!*text++)
			return NULL;
	return text + length;
}

#define VALUE_OF(name, command_line) text_after(command_line, name, sizeof(name) - 1)

static bool is_mode(const char *text, const char name[3])
{
	return !memcmp(text, name, 3) && (!text[3] || text[3] == ' ');
}

/* A disk does not say which mode it has, and one whose command line names none has CBC. */
static void choose_mode(const char *text)
{
	if (!text || is_mode(text, "cbc"))
		routines = cbc[wanted.length / 8 - 2];
	else if (!is_mode(text, "xts"))
		panic(MODE_ARGUMENT " takes xts or cbc");
	else if (wanted.length != 32)
		panic("XTS needs a key of 32 bytes");
	else
		routines = xts;
}

void key_init(const char *command_line)
{
	const char *text = VALUE_OF(KEY_ARGUMENT, command_line);

	if (!text)
		panic("the command line has no " KEY_ARGUMENT);
	for (size_t i = 0; i < 2 * sizeof(wanted); i++)
		((u8 *)&wanted)[i / 2] |= hex_digit(text[i]) << (i % 2 ? 0 : 4);
	if (wanted.length != 16 && wanted.length != 24 && wanted.length != 32)
		panic("an AES key has 16, 24 or 32 bytes");
	choose_mode(VALUE_OF(MODE_ARGUMENT, command_line));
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
	if (routines == xts && identity.halves_equal)
		panic("XTS needs a key whose halves differ");
	cpu->has_key = true;
}

void wipe_key(void)
{
	asm volatile("mov %0, %%dr0; mov %0, %%dr1; mov %0, %%dr2; mov %0, %%dr3" : : "r"(0ull));
}

/* In place, with each sector's number as its IV, as dm-crypt's plain64. False if the key has changed. */
bool crypt_sectors(struct cpu *cpu, bool encrypt, u8 *data, u64 first, u32 count)
{
	bool is_intact = true;
	u64 guest_features = __builtin_ia32_xgetbv(0);

	/* An exit saves no vector register, and the guest may not even have turned AVX on. */
	enable_vectors(guest_features | X87_SSE_AND_AVX);
	__builtin_ia32_xsave64(cpu->guest_vectors, VECTOR_STATE);
	for (u64 sector = first; is_intact && sector < first + count; sector++, data += SECTOR) {
		u64 iv[2] = { sector, 0 };

		cpukey_load_debug_registers();
		is_intact = cpukey_has_check(wanted.check, wanted.length);
		if (is_intact)
			routines[encrypt](data, data, SECTOR, iv, 0);
	}
	cpukey_wipe_registers();
	__builtin_ia32_xrstor64(cpu->guest_vectors, VECTOR_STATE);
	enable_vectors(guest_features);
	if (!is_intact)
		print("trevisor: a key register has changed; suspend or reboot to enter the key again\r\n");
	return is_intact;
}
