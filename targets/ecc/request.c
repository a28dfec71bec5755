// SPDX-License-Identifier: GPL-2.0
/*
 * One multiplication per socket, from its message to its reply.
 *
 * A request that meets no key is queued, and its sender waits in recv(). To
 * sleep in the command instead would hold generic netlink's own lock: a family
 * that registered meanwhile would then shut out the import that ends the wait.
 */
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/xarray.h>

#include "ecc.h"

#define KEY_CHANGED "a key register has changed: enter the key again"
#define REFUSAL_SIZE (sizeof(struct nlmsgerr) + nla_total_size(sizeof(KEY_CHANGED)))

struct request {
	struct cpukey_job job;
	struct k163_point peer;
	u32 port;
	struct sk_buff *reply; /* NULL once it has been sent */
	u8 *encoded_result;    /* within the reply */
};

/* By port. Each lasts until its socket closes. */
static DEFINE_XARRAY(requests);
static DEFINE_MUTEX(requests_lock);

/* An unanswered request keeps the module loaded, and keeps its key from being replaced. */
static int hold_key(struct genl_info *info)
{
	struct cpukey_identity unused;

	if (!try_module_get(THIS_MODULE))
		return -ENODEV;
	if (!cpukey_get(&unused))
		return 0;
	module_put(THIS_MODULE);
	GENL_SET_ERR_MSG(info, "no key has been entered");
	return -ENOKEY;
}

static void release_key(void)
{
	cpukey_put();
	module_put(THIS_MODULE);
}

/* What netlink would have sent if the command itself had failed. */
static void turn_into_refusal(struct sk_buff *reply, int error)
{
	struct nlmsghdr asked = *nlmsg_hdr(reply), *header;

	skb_trim(reply, 0);
	header = nlmsg_put(reply, asked.nlmsg_pid, asked.nlmsg_seq, NLMSG_ERROR,
			   sizeof(struct nlmsgerr), NLM_F_CAPPED | NLM_F_ACK_TLVS);
	*(struct nlmsgerr *)nlmsg_data(header) = (struct nlmsgerr){ error, asked };
	nla_put_string(reply, NLMSGERR_ATTR_MSG, KEY_CHANGED);
	nlmsg_end(reply, header);
}

static bool attempt(struct cpukey_job *job)
{
	struct request *request = container_of(job, struct request, job);
	struct k163_point result;
	int error = cpukey_pin();

	if (error == -EAGAIN)
		return false;
	if (!error) {
		unsigned long flags = cpukey_begin();

		error = cpukey_verify();
		if (!error)
			k163_multiply(&result, &request->peer);
		cpukey_end(flags);
		cpukey_unpin();
	}

	if (error)
		turn_into_refusal(request->reply, error);
	else
		k163_encode(request->encoded_result, &result);
	memzero_explicit(&result, sizeof(result));
	release_key();
	return true;
}

static void send_reply(struct cpukey_job *job)
{
	struct request *request = container_of(job, struct request, job);

	/* The sender may ask again the moment that it has the reply. */
	genlmsg_unicast(&init_net, xchg(&request->reply, NULL), request->port);
}

static struct request *request_of(u32 port)
{
	struct request *request = xa_load(&requests, port);

	if (request)
		return request;
	request = kzalloc(sizeof(*request), GFP_KERNEL);
	if (!request || xa_insert(&requests, port, request, GFP_KERNEL)) {
		kfree(request);
		return NULL;
	}
	request->job = (struct cpukey_job){ .attempt = attempt, .finish = send_reply };
	INIT_LIST_HEAD(&request->job.link);
	request->port = port;
	return request;
}

/* Made in advance, so that a queued job has nothing to allocate. */
static int prepare_reply(struct request *request, struct genl_info *info)
{
	struct sk_buff *reply = genlmsg_new(nla_total_size(ECC_POINT_SIZE) + REFUSAL_SIZE, GFP_KERNEL);
	void *header;

	if (!reply)
		return -ENOMEM;
	header = genlmsg_iput(reply, info);
	request->encoded_result = nla_data(nla_reserve(reply, ECC_ATTR_POINT, ECC_POINT_SIZE));
	genlmsg_end(reply, header);
	request->reply = reply;
	return 0;
}

int ecc_request(struct genl_info *info, const struct k163_point *peer)
{
	struct request *request;
	int error;

	guard(mutex)(&requests_lock);
	request = request_of(info->snd_portid);
	if (!request)
		return -ENOMEM;
	if (smp_load_acquire(&request->reply)) {
		GENL_SET_ERR_MSG(info, "this socket's last request is still waiting for the key");
		return -EBUSY;
	}
	error = hold_key(info);
	if (error)
		return error;
	error = prepare_reply(request, info);
	if (error) {
		release_key();
		return error;
	}

	request->peer = *peer;
	if (cpukey_submit(&request->job))
		send_reply(&request->job);
	return 0;
}

static void drop_request(u32 port)
{
	struct request *request;

	guard(mutex)(&requests_lock);
	request = xa_erase(&requests, port);
	if (request && cpukey_cancel(&request->job)) {
		nlmsg_free(request->reply);
		release_key();
	}
	kfree(request);
}

static int socket_event(struct notifier_block *block, unsigned long event, void *data)
{
	struct netlink_notify *socket = data;

	if (event == NETLINK_URELEASE && socket->protocol == NETLINK_GENERIC &&
	    net_eq(socket->net, &init_net))
		drop_request(socket->portid);
	return NOTIFY_DONE;
}

static struct notifier_block socket_notifier = { .notifier_call = socket_event };

int ecc_requests_init(void)
{
	return netlink_register_notifier(&socket_notifier);
}

void ecc_requests_exit(void)
{
	struct request *request;
	unsigned long port;

	netlink_unregister_notifier(&socket_notifier);
	xa_for_each(&requests, port, request)
		drop_request(port);
}
