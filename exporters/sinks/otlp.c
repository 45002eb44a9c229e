/* OTLP/HTTP logs, in binary protobuf. A log record's body is the formatted record. */
#include <endian.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "exporters/http.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
	WIRE_FIXED32 = 5
};

/* Field numbers, from opentelemetry-proto's logs.proto, common.proto and logs_service.proto. */
enum {
	REQUEST_RESOURCE_LOGS = 1,
	RESOURCE_LOGS_RESOURCE = 1,
	RESOURCE_LOGS_SCOPE_LOGS = 2,
	RESOURCE_ATTRIBUTES = 1,
	SCOPE_LOGS_SCOPE = 1,
	SCOPE_LOGS_RECORDS = 2,
	SCOPE_NAME = 1,
	LOG_TIME = 1,
	LOG_SEVERITY_NUMBER = 2,
	LOG_SEVERITY_TEXT = 3,
	LOG_BODY = 5,
	LOG_ATTRIBUTES = 6,
	LOG_OBSERVED_TIME = 11,
	PAIR_KEY = 1,
	PAIR_VALUE = 2,
	VALUE_STRING = 1,
	RESPONSE_PARTIAL_SUCCESS = 1,
	PARTIAL_REJECTED = 1,
	PARTIAL_MESSAGE = 2,
	STATUS_MESSAGE = 2,
};

/* INFO, INFO2, WARN, ERROR, FATAL. */
static const int severities[LEVEL_COUNT] = { 0, 9, 10, 13, 17, 21 };

struct otlp_sink {
	struct http http;
	const char *url;
};

static int otlp_configure(struct sink *sink, const struct config *config, const struct yaml *node,
			  struct error *err)
{
	struct otlp_sink *self = sink->self;
	int ret = http_configure(sink, config, node, "http://localhost:4318", err);

	if (!ret)
		self->url = endpoint_url(&self->http.endpoint, "/v1/logs");
	return ret;
}

static void add_tag(struct buf *out, int field, enum wire_type type)
{
	buf_add_varint(out, (uint64_t)field << 3 | type);
}

static void add_bytes(struct buf *out, int field, const char *data, size_t len)
{
	add_tag(out, field, WIRE_BYTES);
	buf_add_blob(out, data, len);
}

static void add_time(struct buf *out, int field, int64_t ns)
{
	uint64_t little = htole64((uint64_t)ns);

	add_tag(out, field, WIRE_FIXED64);
	buf_add(out, &little, sizeof(little));
}

/* A message whose only field is a string. */
static void add_wrapped(struct buf *out, int field, int inner_field, const char *text, size_t len)
{
	AUTO(buf_free) struct buf inner = { 0 };

	add_bytes(&inner, inner_field, text, len);
	add_bytes(out, field, inner.data, inner.len);
}

static void add_attribute(struct buf *out, int field, const char *key, const char *value)
{
	AUTO(buf_free) struct buf pair = { 0 }, text = { 0 };

	if (!*value)
		return;
	/* One string that is not UTF-8 would make the whole request undecodable. */
	text_add_visible(&text, value, strlen(value));
	add_bytes(&pair, PAIR_KEY, key, strlen(key));
	add_wrapped(&pair, PAIR_VALUE, VALUE_STRING, text.data, text.len);
	add_bytes(out, field, pair.data, pair.len);
}

static void add_log(struct buf *out, const struct record *record)
{
	AUTO(buf_free) struct buf log = { 0 };
	const char *level = level_names[record->level];

	add_time(&log, LOG_TIME, record->time);
	add_time(&log, LOG_OBSERVED_TIME, record->time);
	add_tag(&log, LOG_SEVERITY_NUMBER, WIRE_VARINT);
	buf_add_varint(&log, (uint64_t)severities[record->level]);
	add_bytes(&log, LOG_SEVERITY_TEXT, level, strlen(level));
	add_wrapped(&log, LOG_BODY, VALUE_STRING, record->data, record->len);
	add_attribute(&log, LOG_ATTRIBUTES, "log.record.uid", record->id);
	add_attribute(&log, LOG_ATTRIBUTES, "cgwarden.kind", kind_names[record->kind]);
	add_attribute(&log, LOG_ATTRIBUTES, "cgwarden.sandbox.id", record->sandbox_id);
	add_bytes(out, SCOPE_LOGS_RECORDS, log.data, log.len);
}

/* Adds the first records, as far as they are from one host. Returns their number. */
static size_t add_resource_logs(struct buf *out, struct record **records, size_t count)
{
	AUTO(buf_free) struct buf resource = { 0 }, scope_logs = { 0 }, whole = { 0 };
	size_t taken = 0;

	add_attribute(&resource, RESOURCE_ATTRIBUTES, "service.name", "cgwarden");
	add_attribute(&resource, RESOURCE_ATTRIBUTES, "service.version", CGWARDEN_VERSION);
	add_attribute(&resource, RESOURCE_ATTRIBUTES, "host.name", records[0]->host);
	add_wrapped(&scope_logs, SCOPE_LOGS_SCOPE, SCOPE_NAME, "cgwarden", strlen("cgwarden"));
	while (taken < count && streq(records[taken]->host, records[0]->host))
		add_log(&scope_logs, records[taken++]);
	add_bytes(&whole, RESOURCE_LOGS_RESOURCE, resource.data, resource.len);
	add_bytes(&whole, RESOURCE_LOGS_SCOPE_LOGS, scope_logs.data, scope_logs.len);
	add_bytes(out, REQUEST_RESOURCE_LOGS, whole.data, whole.len);
	return taken;
}

/* The bytes of a message's field, which for a number are its varint; empty if it is not there. */
static struct cursor find_field(struct cursor in, uint64_t field)
{
	while (cursor_left(&in)) {
		uint64_t tag = cursor_varint(&in);
		const void *start = in.at;
		size_t len = 0;

		if ((tag & 7) == WIRE_BYTES) {
			start = cursor_blob(&in, &len);
		} else if ((tag & 7) == WIRE_VARINT) {
			cursor_varint(&in);
			len = (size_t)(in.at - (const uint8_t *)start);
		} else if ((tag & 7) == WIRE_FIXED64 || (tag & 7) == WIRE_FIXED32) {
			cursor_take(&in, (tag & 7) == WIRE_FIXED64 ? 8 : 4);
		} else {
			break;
		}
		if (tag >> 3 == field && !in.bad)
			return cursor_over(start, len);
	}
	return cursor_over(NULL, 0);
}

static char *find_text(struct cursor message, uint64_t field)
{
	struct cursor text = find_field(message, field);

	return cursor_left(&text) ? xstrndup((const char *)text.at, cursor_left(&text)) : NULL;
}

/* A proxy's page comes with status 200 too. A receiver's answer has one field, or is empty. */
static bool is_export_response(const struct http *http)
{
	struct cursor answer = cursor_over(http->answer.data, http->answer.len);
	AUTO(cJSON_Delete) cJSON *json = NULL;
	size_t len;

	if (http_answer_is(http, "text/html"))
		return false;
	if (!cursor_left(&answer) || http_answer_is(http, "application/x-protobuf"))
		return true;
	/* Some receivers answer in JSON, whatever they were sent. */
	if (!json_parse(http->answer.data, http->answer.len, &json, NULL))
		return cJSON_IsObject(json) && (!json->child || json_get(json, "partialSuccess"));
	return cursor_varint(&answer) == (RESPONSE_PARTIAL_SUCCESS << 3 | WIRE_BYTES) &&
	       cursor_blob(&answer, &len) && !cursor_left(&answer);
}

/* The protocol forbids sending any of a partly accepted request again. */
static void read_success(struct cursor answer, struct delivery *delivery)
{
	struct cursor partial = find_field(answer, RESPONSE_PARTIAL_SUCCESS);
	struct cursor rejected = find_field(partial, PARTIAL_REJECTED);
	AUTO(free) char *message = find_text(partial, PARTIAL_MESSAGE);

	delivery_accept(delivery);
	delivery->dropped = (int64_t)cursor_varint(&rejected);
	error_set(&delivery->err, 0, "the OTLP receiver accepted only part of a batch: %s",
		  message ?: "it gave no reason");
}

/*
 * OTLP allows a retry after 429, 502, 503 and 504 only. An answer that points at the settings waits
 * too, or a wrong token would use up the journal.
 */
static bool worth_retrying(long status)
{
	static const long statuses[] = { 429, 502, 503, 504, 401, 403, 404, 405, 407, 408, 415 };

	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
		if (status == statuses[i])
			return true;
	return status < 400;
}

static int otlp_send(struct sink *sink, struct delivery *delivery)
{
	struct otlp_sink *self = sink->self;
	struct http *http = &self->http;

	for (size_t done = 0; done < delivery->count;)
		done += add_resource_logs(&http->body, delivery->records + done,
					  delivery->count - done);
	if (http_request(http, "POST", self->url, "application/x-protobuf", (struct strlist){ 0 },
			 delivery))
		return -EIO;

	struct cursor answer = cursor_over(http->answer.data, http->answer.len);

	if (http_ok(http)) {
		if (!is_export_response(http))
			return http_failure(http, NULL, &delivery->err);
		read_success(answer, delivery);
		return 0;
	}

	AUTO(free) char *message = find_text(answer, STATUS_MESSAGE);
	int ret = http_failure(http, message, &delivery->err);

	if (ret == -E2BIG || worth_retrying(http->status))
		return ret;
	for (size_t i = 0; i < delivery->count; i++)
		record_refuse(delivery->records[i], "%s", delivery->err.text);
	return 0;
}

const struct sink_type otlp_sink = {
	.name = "otlp",
	.keys = (const char *const[]){ HTTP_KEYS, NULL },
	.self_size = sizeof(struct otlp_sink),
	.batch_records = 2000,
	.batch_bytes = 1 << 20,
	.configure = otlp_configure,
	.send = otlp_send,
	.close = http_close,
};
