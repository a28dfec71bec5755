// SPDX-License-Identifier: GPL-2.0
/*
 * The ciphers are asynchronous, so that a request can wait for the key. They
 * are whole modes, because the generic templates would keep the XTS tweak in
 * RAM and derive the round keys again for every block.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <crypto/aes.h>
#include <crypto/internal/skcipher.h>
#include <crypto/scatterwalk.h>
#include <linux/module.h>
#include <linux/sizes.h>

#include "cipher.h"

/* These two bound the time with interrupts off. */
#define MAX_SECTION SZ_4K
#define MAX_XTS_DATA_UNIT SZ_16K

/* `skip` counts the blocks that went before; CBC has no use for it. */
typedef void mode_function(u8 *dst, const u8 *src, unsigned int bytes, u8 *iv, unsigned int skip);

asmlinkage mode_function cpukey_aes128_cbc_encrypt, cpukey_aes128_cbc_decrypt;
asmlinkage mode_function cpukey_aes192_cbc_encrypt, cpukey_aes192_cbc_decrypt;
asmlinkage mode_function cpukey_aes256_cbc_encrypt, cpukey_aes256_cbc_decrypt;
asmlinkage mode_function cpukey_aes128_xts_encrypt, cpukey_aes128_xts_decrypt;

struct mode {
	mode_function *encrypt, *decrypt;
};

static const struct mode xts_mode = { cpukey_aes128_xts_encrypt, cpukey_aes128_xts_decrypt };
static const struct mode cbc_modes[] = {
	{ cpukey_aes128_cbc_encrypt, cpukey_aes128_cbc_decrypt },
	{ cpukey_aes192_cbc_encrypt, cpukey_aes192_cbc_decrypt },
	{ cpukey_aes256_cbc_encrypt, cpukey_aes256_cbc_decrypt },
};

struct transform {
	const struct mode *mode; /* set while this transform is a user of the key */
	void *handle;
};

struct operation {
	struct cpukey_job job;
	struct skcipher_request *request;
	const struct transform *transform;
	bool decrypting;
	int error;
};

static const struct cpukey_cipher *cipher;

/* Never inlined, so that the whole atomic section has names that a test can find. */
static noinline int run_section(const struct operation *op, u8 *dst, const u8 *src,
				unsigned int bytes, unsigned int offset)
{
	const struct mode *mode = op->transform->mode;
	mode_function *crypt = op->decrypting ? mode->decrypt : mode->encrypt;
	unsigned long flags = cpukey_begin();
	int error = cpukey_verify();

	if (!error) {
		if (cipher->stage)
			cipher->stage(op->transform->handle);
		crypt(dst, src, bytes, op->request->iv, offset / AES_BLOCK_SIZE);
	}
	cpukey_end(flags);
	return error;
}

static int crypt_whole_blocks(const struct operation *op, unsigned int length)
{
	struct skcipher_request part = *op->request;
	struct skcipher_walk walk;
	unsigned int offset = 0;
	int error;

	part.cryptlen = length;
	/* The walk's own `atomic` holds only from its second step, and the first may allocate. */
	skcipher_request_set_callback(&part, 0, NULL, NULL);
	error = skcipher_walk_virt(&walk, &part, true);
	while (walk.nbytes) {
		unsigned int bytes = round_down(min(walk.nbytes, MAX_SECTION), AES_BLOCK_SIZE);

		error = run_section(op, walk.dst.virt.addr, walk.src.virt.addr, bytes, offset);
		offset += bytes;
		error = skcipher_walk_done(&walk, error ?: walk.nbytes - bytes);
	}
	return error;
}

/* Ciphertext stealing (IEEE 1619, 5.3.2) for the last whole block and the `tail` after it. */
static int steal_ciphertext(const struct operation *op, unsigned int offset, unsigned int tail)
{
	unsigned int first = op->decrypting ? AES_BLOCK_SIZE : 0;
	u8 blocks[2 * AES_BLOCK_SIZE];
	int error;

	scatterwalk_map_and_copy(blocks, op->request->src, offset, AES_BLOCK_SIZE + tail, 0);
	error = run_section(op, blocks, blocks, AES_BLOCK_SIZE, offset + first);
	for (unsigned int i = 0; i < tail; i++)
		swap(blocks[i], blocks[AES_BLOCK_SIZE + i]);
	error = error ?: run_section(op, blocks, blocks, AES_BLOCK_SIZE, offset + AES_BLOCK_SIZE - first);
	if (!error)
		scatterwalk_map_and_copy(blocks, op->request->dst, offset, AES_BLOCK_SIZE + tail, 1);
	memzero_explicit(blocks, sizeof(blocks));
	return error;
}

static bool attempt(struct cpukey_job *job)
{
	struct operation *op = container_of(job, struct operation, job);
	unsigned int tail = op->request->cryptlen % AES_BLOCK_SIZE;
	unsigned int whole = op->request->cryptlen - (tail ? tail + AES_BLOCK_SIZE : 0);
	bool available;

	op->error = cpukey_pin();
	if (op->error)
		return op->error != -EAGAIN;
	available = !cipher->available || cipher->available(op->transform->handle);
	if (available) {
		op->error = crypt_whole_blocks(op, whole);
		if (tail && !op->error)
			op->error = steal_ciphertext(op, whole, tail);
	}
	cpukey_unpin();
	return available;
}

static void finish(struct cpukey_job *job)
{
	struct operation *op = container_of(job, struct operation, job);

	skcipher_request_complete(op->request, op->error);
}

static int submit(struct skcipher_request *request, bool decrypting)
{
	const struct transform *transform = crypto_skcipher_ctx(crypto_skcipher_reqtfm(request));
	struct operation *op = skcipher_request_ctx(request);
	unsigned int length = request->cryptlen;

	if (transform->mode == &xts_mode ? length < AES_BLOCK_SIZE || length > MAX_XTS_DATA_UNIT :
					   length % AES_BLOCK_SIZE)
		return -EINVAL;

	*op = (struct operation){
		.job = { .attempt = attempt, .finish = finish },
		.request = request,
		.transform = transform,
		.decrypting = decrypting,
	};
	return cpukey_submit(&op->job) ? op->error : -EINPROGRESS;
}

static int encrypt(struct skcipher_request *request)
{
	return submit(request, false);
}

static int decrypt(struct skcipher_request *request)
{
	return submit(request, true);
}

static void release_key(struct crypto_skcipher *tfm)
{
	struct transform *transform = crypto_skcipher_ctx(tfm);

	if (transform->mode)
		cpukey_put();
	transform->mode = NULL;
}

static int check_fit(const struct mode *mode, const struct cpukey_identity *key, unsigned int length)
{
	/* A shorter key would be padded with zeros, and a longer one cut, unnoticed. */
	if (key->length != length) {
		pr_warn_ratelimited("a %u-bit cipher cannot use the %u-bit key that was entered\n",
				    8 * length, 8 * key->length);
		return -EINVAL;
	}
	if (mode == &xts_mode && key->halves_equal) {
		pr_warn_ratelimited("XTS needs two different keys\n");
		return -EINVAL;
	}
	return 0;
}

static int select_key(struct crypto_skcipher *tfm, const struct mode *mode, const u8 *dummy,
		      unsigned int length)
{
	struct transform *transform = crypto_skcipher_ctx(tfm);
	struct cpukey_identity held, selected;
	void *handle;
	int error = cpukey_get(&held);

	if (error)
		return error;
	handle = cipher->select(dummy, &held, &selected);
	error = PTR_ERR_OR_ZERO(handle) ?: check_fit(mode, &selected, length);
	if (error) {
		cpukey_put();
		return error;
	}
	release_key(tfm);
	transform->mode = mode;
	transform->handle = handle;
	return 0;
}

static int set_cbc_key(struct crypto_skcipher *tfm, const u8 *dummy, unsigned int length)
{
	return aes_check_keylen(length) ?:
		select_key(tfm, &cbc_modes[(length - AES_KEYSIZE_128) / 8], dummy, length);
}

static int set_xts_key(struct crypto_skcipher *tfm, const u8 *dummy, unsigned int length)
{
	return select_key(tfm, &xts_mode, dummy, length);
}

static int init_transform(struct crypto_skcipher *tfm)
{
	crypto_skcipher_set_reqsize(tfm, sizeof(struct operation));
	return 0;
}

#define ALGORITHM(set_key, shortest_key) {					\
	.base.cra_flags = CRYPTO_ALG_ASYNC,					\
	.base.cra_blocksize = AES_BLOCK_SIZE,					\
	.base.cra_ctxsize = sizeof(struct transform),				\
	.base.cra_module = THIS_MODULE,						\
	.min_keysize = shortest_key, .max_keysize = CPUKEY_MAX_KEY,		\
	.ivsize = AES_BLOCK_SIZE, .init = init_transform, .exit = release_key,	\
	.setkey = set_key, .encrypt = encrypt, .decrypt = decrypt,		\
}

static const char *const mode_names[] = { "cbc", "xts" };
static struct skcipher_alg algorithms[] = {
	ALGORITHM(set_cbc_key, AES_KEYSIZE_128),
	ALGORITHM(set_xts_key, 2 * AES_KEYSIZE_128),
};

int cpukey_register_cipher(const struct cpukey_target *target, const struct cpukey_cipher *new_cipher)
{
	int error = cpukey_register(target);

	if (error)
		return error;
	cipher = new_cipher;
	for (int i = 0; i < ARRAY_SIZE(algorithms); i++) {
		struct crypto_alg *base = &algorithms[i].base;

		snprintf(base->cra_name, CRYPTO_MAX_ALG_NAME, "%s(%s)", mode_names[i], cipher->name);
		snprintf(base->cra_driver_name, CRYPTO_MAX_ALG_NAME, "%s-%s", mode_names[i],
			 cipher->name);
	}
	error = crypto_register_skciphers(algorithms, ARRAY_SIZE(algorithms));
	if (error)
		cpukey_unregister();
	return error;
}

void cpukey_unregister_cipher(void)
{
	crypto_unregister_skciphers(algorithms, ARRAY_SIZE(algorithms));
	cpukey_unregister();
}
