// SPDX-License-Identifier: GPL-2.0
/*
 * The commands of ecc-uapi.h.
 *
 * They declare no policy and no GENL_ADMIN_PERM, and check both themselves. A
 * message that netlink refused for them would be echoed and freed unwiped,
 * with the key in it.
 */
#include <linux/module.h>

#include <asm/fpu/api.h>

#include "ecc.h"

static int refuse(struct genl_info *info, int error, const char *reason)
{
	GENL_SET_ERR_MSG_FMT(info, "%s", reason);
	return error;
}

static struct nlattr *sole_attribute(struct sk_buff *skb, struct genl_info *info, int type)
{
	struct nlattr *attribute = genlmsg_data(info->genlhdr);
	int length = genlmsg_len(info->genlhdr);

	if (!netlink_capable(skb, CAP_SYS_ADMIN))
		return ERR_PTR(refuse(info, -EPERM, "using the key needs CAP_SYS_ADMIN"));
	if (!nla_ok(attribute, length) || attribute->nla_type != type ||
	    length > nla_total_size(nla_len(attribute)))
		return ERR_PTR(refuse(info, -EINVAL, "the command takes its one attribute only"));
	return attribute;
}

/* Not inlined, so that its frame lies in the stack that its caller wipes. */
static noinline int install_scalar(struct sk_buff *skb, struct genl_info *info)
{
	struct nlattr *scalar = sole_attribute(skb, info, ECC_ATTR_SCALAR);
	u8 padded[CPUKEY_MAX_KEY] = {}, check[CPUKEY_CHECK_SIZE];
	struct cpukey_source source = { .length = ECC_NUMBER_SIZE, .memory = padded, .check = check };
	int error;

	if (IS_ERR(scalar))
		return PTR_ERR(scalar);
	if (nla_len(scalar) != ECC_NUMBER_SIZE)
		return refuse(info, -EINVAL, "the scalar must have 21 bytes");

	/* Byte by byte, so that an interrupt finds at most one of them in a register. */
	for (int i = 0; i < ECC_NUMBER_SIZE; i++)
		WRITE_ONCE(padded[i], READ_ONCE(((u8 *)nla_data(scalar))[i]));
	error = ecc_install(&source);
	memzero_explicit(padded, sizeof(padded));
	if (error == -ERANGE)
		return refuse(info, error, "the scalar must be above 0 and below the group's order");
	if (error == -EKEYREJECTED)
		return refuse(info, error, "wrong key: another is in use until `cpukey forget`");
	return error;
}

static int import(struct sk_buff *skb, struct genl_info *info)
{
	int error = install_scalar(skb, info);

	memzero_explicit(genlmsg_data(info->genlhdr), genlmsg_len(info->genlhdr));
	/* The copies passed through general registers, which an interrupt may have pushed. */
	cpukey_wipe_stack();
	cpukey_wipe_nmi_stacks();
	return error;
}

static int multiply(struct sk_buff *skb, struct genl_info *info)
{
	struct nlattr *encoded = sole_attribute(skb, info, ECC_ATTR_POINT);
	struct k163_point peer;
	const char *problem;

	if (IS_ERR(encoded))
		return PTR_ERR(encoded);
	kernel_fpu_begin();
	problem = k163_decode(&peer, nla_data(encoded), nla_len(encoded));
	kernel_fpu_end();
	return problem ? refuse(info, -EINVAL, problem) : ecc_request(info, &peer);
}

static const struct genl_small_ops commands[] = {
	{ .cmd = ECC_CMD_IMPORT, .doit = import },
	{ .cmd = ECC_CMD_MULTIPLY, .doit = multiply },
};

struct genl_family ecc_family __ro_after_init = {
	.name = ECC_FAMILY_NAME,
	.version = ECC_FAMILY_VERSION,
	.module = THIS_MODULE,
	.parallel_ops = true,
	.small_ops = commands,
	.n_small_ops = ARRAY_SIZE(commands),
	/* From this command on, netlink would refuse attributes that have no policy. */
	.resv_start_op = ECC_CMD_END,
};
