#include "hub/link/calls.h"

#include "common/base/table.h"
#include "common/protocol/control.h"

#define WORKING_MAX 100
#define SEARCHES_MAX 16
#define SEARCH_POSTS_MAX 4 /* tries to deliver a result, which the hub wants for only 30 s */
#define ENROLMENT_CHECK (20 * NS_PER_MS)
#define CALL_RETRY (500 * NS_PER_MS)
#define SERVER_ERROR 500

struct call {
	struct hub_link *link;
	int64_t id;
	cJSON *asked;
	struct buf result;
	bool is_search; /* it has a thread, which posts the result too */
	pthread_t thread;
	atomic_bool done;
};

struct poller {
	struct hub_link *link;
	struct hub_client client;
	struct table working; /* calls by id, until the hub has their results */
	size_t searches;
	bool knows_policy; /* the collector has the host's labels, and has said what is in force */
	int64_t own_policy; /* the serial in force */
	int64_t seen_policy; /* the serial that the hub named last, once that has been dealt with */
};

static void failure_write(struct buf *result, int status, const char *text)
{
	buf_truncate(result, 0);
	json_open(result, NULL);
	json_int(result, "status", status);
	json_open(result, "body");
	json_str(result, "error", text);
	json_close(result);
	json_close(result);
}

static void call_run(struct call *call)
{
	const struct console_call asked = { .method = json_get_str(call->asked, "method"),
					    .target = json_get_str(call->asked, "target"),
					    .body = json_get_str(call->asked, "body"),
					    .by = json_get_str(call->asked, "by"),
					    .role = json_get_str(call->asked, "role") };

	console_relay(call->link->console, &asked, &call->result);
}

/* A result that the hub refuses is of no use to it, and so counts as delivered. */
static int result_post(struct hub_client *client, struct call *call, struct error *err)
{
	AUTO(free) char *name = xprintf("results/%lld", (long long)call->id);
	int ret = hub_post(client, name, &call->result, NULL, err);

	if (ret == -EMSGSIZE) {
		failure_write(&call->result, 413,
			      "the host's reply is too large; ask for less, or ask the host");
		ret = hub_post(client, name, &call->result, NULL, err);
	}
	return ret == -EINVAL ? 0 : ret;
}

static void *search_run(void *context)
{
	struct call *call = context;
	struct hub_client client = hub_client_like(&call->link->model, &call->link->calls);
	struct backoff backoff = { 0 };

	call_run(call);
	while (result_post(&client, call, NULL) && backoff.failures < SEARCH_POSTS_MAX &&
	       backoff_wait(&backoff, &call->link->calls))
		;
	hub_client_close(&client);
	buf_free(&call->result);
	call->done = true;
	return NULL;
}

static void call_free(void *value)
{
	struct call *call = value;

	if (call->is_search)
		pthread_join(call->thread, NULL);
	cJSON_Delete(call->asked);
	buf_free(&call->result);
	free(call);
}

/* Posts the results of orders, and forgets the calls that are done. */
static int working_settle(struct poller *poller, struct error *err)
{
	TABLE_EACH(entry, &poller->working) {
		struct call *call = entry->value;
		int ret = call->is_search ? 0 : result_post(&poller->client, call, err);

		if (ret)
			return ret;
		if (call->is_search && !call->done)
			continue;
		poller->searches -= call->is_search;
		call_free(table_remove(&poller->working, KEY(call->id)));
	}
	return 0;
}

/* Returns false if the collector could not take it, and the hub may then repeat it at once. */
static bool call_take(struct poller *poller, const cJSON *asked)
{
	int64_t id = json_get_int(asked, "id", 0);
	AUTO(cJSON_Delete) cJSON *result = NULL;
	struct call *call;

	if (table_get(&poller->working, KEY(id)) || poller->working.count >= WORKING_MAX)
		return false;
	call = xalloc(sizeof(*call));
	*call = (struct call){ poller->link, id, cJSON_Duplicate(asked, true) };
	table_put(&poller->working, KEY(id), call);
	if (streq(json_get_str(asked, "method"), "GET")) {
		call->is_search = poller->searches < SEARCHES_MAX &&
				  !thread_start(&call->thread, search_run, call);
		poller->searches += call->is_search;
		if (!call->is_search)
			failure_write(&call->result, 503,
				      "the host has too many searches under way");
		return true;
	}
	call_run(call);
	json_parse(call->result.data, call->result.len, &result, NULL);
	return json_get_int(result, "status", 0) < SERVER_ERROR;
}

/* Returns whether all were taken. */
static bool calls_take(struct poller *poller, const cJSON *calls)
{
	AUTO(buf_free) struct buf failed = { 0 };
	const cJSON *asked;

	cJSON_ArrayForEach(asked, calls) {
		const char *target = json_get_str(asked, "target"), *verb;
		AUTO(free) char *subject = NULL;

		if (poller->link->calls.stopping)
			break;
		verb = target ? strrchr(target, '/') : NULL;
		subject = verb ? xstrndup(target, verb - target) : xstrdup("?");
		/* An approval must not overtake a refusal of that request which is to be repeated.
		 */
		if (streq(verb, "/approve") && strlist_has(strlist_of(&failed), subject))
			continue;
		if (!call_take(poller, asked))
			strlist_add(&failed, subject);
	}
	return !failed.len;
}

/* Tells the collector the host's labels and perhaps a policy, and learns which is in force. */
static int policy_tell(struct poller *poller, const char *policy, struct error *err)
{
	struct hub_link *link = poller->link;
	const struct message message = { .type = MESSAGE_POLICY,
					 .info.labels = strlist_of(&link->labels),
					 .policy = policy };
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	int ret = control_tell(link->state, &message, &reply, err);

	if (ret)
		return ret;
	poller->seen_policy = 0;
	LOCK(&link->lock);
	link->policy = poller->own_policy = json_get_int(reply, "serial", 0);
	link->refused = 0;
	link->report_wanted = poller->knows_policy = true;
	return 0;
}

static int policy_fetch(struct poller *poller, int64_t serial, struct error *err)
{
	struct hub_link *link = poller->link;
	AUTO(buf_free) struct buf body = { 0 };
	int ret;

	buf_add_str(&body, "{}");
	ret = hub_post(&poller->client, "policy", &body, NULL, err);
	if (ret)
		return ret;
	ret = policy_tell(poller, buf_str(&poller->client.reply), err);
	/* The collector gave no verdict, or could not use its disk. */
	if (ret && ret != -EINVAL && ret != -EACCES && ret != -ESTALE && ret != -E2BIG) {
		poller->knows_policy = false;
		return ret;
	}
	poller->seen_policy = serial;
	if (!ret)
		return 0;
	LOCK(&link->lock);
	link->refused = serial;
	link->refusal = *err;
	link->report_wanted = true;
	return ret;
}

/* Returns zero if the next poll may follow at once. */
static int poller_advance(struct poller *poller, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf body = { 0 };
	bool all_taken;
	int64_t offered;
	int ret = working_settle(poller, err);

	if (ret)
		return ret;
	/* Answers must get through also while this fails, as it does on a full disk. */
	if (!poller->knows_policy && policy_tell(poller, NULL, err) &&
	    !poller->link->calls.stopping)
		log_line("hub: cannot take its policies yet: %s", err->text);

	json_open(&body, NULL);
	json_open_array(&body, "working");
	TABLE_EACH(entry, &poller->working)
		json_int(&body, NULL, ((const struct call *)entry->value)->id);
	json_close_array(&body);
	json_int(&body, "policy", poller->seen_policy);
	json_close(&body);
	ret = hub_post(&poller->client, "poll", &body, &reply, err);
	if (ret)
		return ret;

	all_taken = calls_take(poller, json_get(reply, "calls"));
	ret = working_settle(poller, err);
	if (ret)
		return ret;
	/* A serial that was refused, however high, must not keep a later policy out. */
	offered = json_get_int(reply, "policy", 0);
	if (poller->knows_policy && offered != poller->seen_policy && offered > poller->own_policy)
		ret = policy_fetch(poller, offered, err);
	else
		poller->seen_policy = offered;
	if (!ret && !all_taken)
		return error_set(err, -EAGAIN, "a call could not be carried out");
	return ret;
}

void *calls_run(void *context)
{
	struct hub_link *link = context;
	struct poller poller = { link, hub_client_like(&link->model, &link->calls) };
	struct backoff backoff = { 0 };
	struct error err;

	while (!link->enrolled && sink_sleep(&link->calls, ENROLMENT_CHECK))
		;
	while (!link->calls.stopping) {
		int ret = poller_advance(&poller, &err);

		if (!ret) {
			backoff = (struct backoff){ 0 };
			continue;
		}
		/* An approval can fail for as long as a disk is full, and a kill must not wait. */
		if (ret == -EAGAIN) {
			sink_sleep(&link->calls, CALL_RETRY);
			continue;
		}
		/* The reporter says what is wrong with the link, and enrols again if need be. */
		log_debug("hub: %s", err.text);
		link->report_wanted = true;
		backoff_wait(&backoff, &link->calls);
	}
	table_free(&poller.working, call_free);
	hub_client_close(&poller.client);
	return NULL;
}
