/*
 * Splunk's HTTP Event Collector. It indexes a batch up to the first event that it cannot take, and
 * names that event. With "ack", a batch counts only once the indexers have confirmed it.
 */
#include "common/base/json.h"
#include "exporters/http.h"
#include "exporters/settings.h"

#define COLLECTOR_PATH "/services/collector"
#define ACK_INTERVAL (250 * NS_PER_MS)
#define ACK_PATIENCE (300 * NS_PER_SEC)

/* The collector's own codes. */
enum {
	HEC_SUCCESS = 0,
	HEC_INVALID_DATA = 6,
	HEC_EVENT_REQUIRED = 12,
	HEC_EVENT_BLANK = 13,
	HEC_BAD_FIELDS = 15,
	HEC_QUEUE_NEARLY_FULL = 24,
	HEC_ACKS_NEARLY_FULL = 25,
};

struct splunk_sink {
	struct http http;
	const char *event_url, *ack_url;
	const char *index, *source, *sourcetype;
	bool ack;
};

static void add_channel(struct http *http)
{
	char hex[33];

	random_hex(hex, 32);
	buf_printf(&http->headers, "X-Splunk-Request-Channel: %.8s-%.4s-%.4s-%.4s-", hex, hex + 8,
		   hex + 12, hex + 16);
	strlist_add(&http->headers, hex + 20);
}

static int splunk_configure(struct sink *sink, const struct config *config, const struct yaml *node,
			    struct error *err)
{
	struct splunk_sink *self = sink->self;
	struct endpoint *endpoint = &self->http.endpoint;
	struct arena *arena = &sink->arena;
	const char *token = NULL, *index = NULL, *source = "cgwarden";
	const char *sourcetype = arena_printf(arena, "cgwarden:%s", sink->format->name);

	if (http_configure(sink, config, node, "https://localhost:8088", err) ||
	    setting_secret(arena, config, node, "token", &token, err) ||
	    yaml_str(yaml_get(node, "index"), &index, err) ||
	    yaml_str(yaml_get(node, "source"), &source, err) ||
	    yaml_str(yaml_get(node, "sourcetype"), &sourcetype, err) ||
	    yaml_bool(yaml_get(node, "ack"), &self->ack, err))
		return -EINVAL;
	if (!token)
		return yaml_error(
			node, err,
			"this exporter needs its HEC token: give \"token_file\" or \"token_env\"");
	http_authorize(&self->http, "Splunk", token);
	add_channel(&self->http);
	self->index = arena_strdup(arena, index);
	self->source = arena_strdup(arena, source);
	self->sourcetype = arena_strdup(arena, sourcetype);

	const char *url = endpoint_url(endpoint, ""), *path = strstr(url, COLLECTOR_PATH);

	self->event_url = path ? url : endpoint_url(endpoint, COLLECTOR_PATH "/event");
	self->ack_url =
		path ? arena_printf(arena, "%.*s" COLLECTOR_PATH "/ack", (int)(path - url), url) :
		       endpoint_url(endpoint, COLLECTOR_PATH "/ack");
	sink->destination = arena_printf(arena, "%s/%s", sink->destination, index ?: "");
	return 0;
}

static void add_event(struct sink *sink, const struct record *record)
{
	struct splunk_sink *self = sink->self;
	struct buf *body = &self->http.body;

	json_open(body, NULL);
	json_milli(body, "time", record->time / NS_PER_MS);
	json_str(body, "host", *record->host ? record->host : NULL);
	json_str(body, "index", self->index);
	json_str(body, "source", self->source);
	json_str(body, "sourcetype", self->sourcetype);
	sink_add_json(sink, body, "event", record);
	json_close(body);
	buf_add_char(body, '\n');
}

static int post(struct http *http, const char *url, cJSON **answer, struct delivery *delivery)
{
	int ret = http_request(http, "POST", url, "application/json", (struct strlist){ 0 },
			       delivery);

	if (!ret)
		json_parse(buf_str(&http->answer), http->answer.len, answer, NULL);
	return ret;
}

static int await_ack(struct sink *sink, int64_t ack_id, struct delivery *delivery)
{
	struct splunk_sink *self = sink->self;
	AUTO(free) char *key = xprintf("%lld", (long long)ack_id);
	int64_t deadline = clock_monotonic_ns() + ACK_PATIENCE;

	if (ack_id < 0)
		return error_set(
			&delivery->err, -EAGAIN,
			"Splunk gave no ackId: enable indexer acknowledgment for the token, or remove \"ack\"");
	do {
		AUTO(cJSON_Delete) cJSON *answer = NULL;

		buf_printf(&self->http.body, "{\"acks\":[%s]}", key);
		if (post(&self->http, self->ack_url, &answer, delivery))
			return -EIO;
		if (!http_ok(&self->http) || !json_get(answer, "acks")) {
			http_failure(&self->http, NULL, &delivery->err);
			return -EAGAIN;
		}
		if (json_get_bool(json_get(answer, "acks"), key))
			return 0;
	} while (clock_monotonic_ns() < deadline && sink_sleep(sink, ACK_INTERVAL));
	return error_set(&delivery->err, -EAGAIN,
			 "Splunk's indexers did not confirm a batch in 5m");
}

static int read_refusal(struct splunk_sink *self, const cJSON *answer, struct delivery *delivery)
{
	int64_t code = json_get_int(answer, "code", -1);
	int64_t invalid = json_get_int(answer, "invalid-event-number", -1);
	int ret = http_failure(&self->http, NULL, &delivery->err);

	/* Any other 400, such as a wrong index, is about the settings and not about a record. */
	if (self->http.status != 400 || (code != HEC_INVALID_DATA && code != HEC_EVENT_REQUIRED &&
					 code != HEC_EVENT_BLANK && code != HEC_BAD_FIELDS))
		return ret;
	if (invalid < 0 || invalid >= (int64_t)delivery->count)
		return -EBADMSG;
	for (int64_t i = 0; i < invalid && !self->ack; i++)
		delivery->records[i]->state = RECORD_ACCEPTED;
	record_refuse(delivery->records[invalid], "%s", delivery->err.text);
	return 0;
}

/* A proxy's page comes with status 200 too. Newer collectors take a batch with a warning. */
static bool says_taken(const cJSON *answer)
{
	int64_t code = json_get_int(answer, "code", -1);

	return code == HEC_SUCCESS || code == HEC_QUEUE_NEARLY_FULL || code == HEC_ACKS_NEARLY_FULL;
}

static int splunk_send(struct sink *sink, struct delivery *delivery)
{
	struct splunk_sink *self = sink->self;
	AUTO(cJSON_Delete) cJSON *answer = NULL;

	for (size_t i = 0; i < delivery->count; i++)
		add_event(sink, delivery->records[i]);
	if (post(&self->http, self->event_url, &answer, delivery))
		return -EIO;
	if (!http_ok(&self->http) || !says_taken(answer))
		return read_refusal(self, answer, delivery);

	int ret = self->ack ? await_ack(sink, json_get_int(answer, "ackId", -1), delivery) : 0;

	if (!ret)
		delivery_accept(delivery);
	return ret;
}

const struct sink_type splunk_sink = {
	.name = "splunk",
	.keys = (const char *const[]){ HTTP_KEYS, "token_file", "token_env", "index", "source",
				       "sourcetype", "ack", NULL },
	.self_size = sizeof(struct splunk_sink),
	.batch_records = 2000,
	.batch_bytes = 512 << 10,
	.configure = splunk_configure,
	.send = splunk_send,
	.close = http_close,
};
