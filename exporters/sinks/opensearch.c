/*
 * The bulk API of OpenSearch and Elasticsearch. Each record is created under its own id, so a
 * repeat is a conflict and leaves one document. A 200 answer has a status for each record.
 */
#include <ctype.h>
#include <time.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "exporters/http.h"
#include "exporters/settings.h"

#define INDEX_MAX 200
#define INDEX_NAME_SIZE (2 * INDEX_MAX + 1)
#define INDEX_CHARS "abcdefghijklmnopqrstuvwxyz0123456789._+-"
#define TEMPLATE_PRIORITY 300

struct opensearch_sink {
	struct http http;
	const char *index; /* with %Y, %m and %d */
	const char *bulk_url, *template_url, *templates_url;
	const struct embedded *mappings;
	bool wants_template;
	bool data_stream; /* as configured, or as the server has shown it to be */
};

/* A 400 for one of these is about the index, and would be the answer to any record. */
static const char *const index_faults[] = { "index_closed_exception",
					    "invalid_index_name_exception", "validation_exception",
					    NULL };

/*
 * The type for an object whose members can be searched though each record has others. OpenSearch
 * knows it by the first name, which the templates have, and Elasticsearch by the second.
 */
static const char *const flat_types[] = { "flat_object", "flattened" };

static bool index_valid(const char *index)
{
	if (strlen(index) > INDEX_MAX || !isalnum((unsigned char)*index))
		return false;
	for (const char *at = index; *(at += strspn(at, INDEX_CHARS)); at += 2)
		if (at[0] != '%' || !at[1] || !strchr("Ymd", at[1]))
			return false;
	return true;
}

static int configure_login(struct sink *sink, const struct config *config, const struct yaml *node,
			   struct error *err)
{
	const char *username = NULL, *password = NULL, *api_key = NULL;
	AUTO(buf_free) struct buf basic = { 0 };
	struct http *http = sink->self;

	if (yaml_str(yaml_get(node, "username"), &username, err) ||
	    setting_secret(&sink->arena, config, node, "password", &password, err) ||
	    setting_secret(&sink->arena, config, node, "api_key", &api_key, err))
		return -EINVAL;
	if (!username != !password || (username && api_key))
		return yaml_error(
			node, err,
			"to log in, give either \"username\" and \"password_file\", or \"api_key_file\"");
	if (api_key)
		http_authorize(http, "ApiKey", api_key);
	if (username) {
		const char *login = arena_printf(&sink->arena, "%s:%s", username, password);

		base64_add(&basic, login, strlen(login));
		http_authorize(http, "Basic", basic.data);
		strlist_add(&http->secrets, password);
	}
	return 0;
}

static int opensearch_configure(struct sink *sink, const struct config *config,
				const struct yaml *node, struct error *err)
{
	struct opensearch_sink *self = sink->self;
	struct arena *arena = &sink->arena;
	const char *index = "cgwarden";

	self->wants_template = true;
	if (http_configure(sink, config, node, "https://localhost:9200", err) ||
	    configure_login(sink, config, node, err) ||
	    yaml_str(yaml_get(node, "index"), &index, err) ||
	    yaml_bool(yaml_get(node, "template"), &self->wants_template, err) ||
	    yaml_bool(yaml_get(node, "data_stream"), &self->data_stream, err))
		return -EINVAL;
	if (!index_valid(index))
		return yaml_error(
			yaml_get(node, "index"), err,
			"an index is named with lower-case letters, digits, \".\", \"_\", \"-\", and %%Y, %%m and %%d for the date");
	self->mappings = embedded_find(
		arena_printf(arena, "exporters/opensearch-%s.json", sink->format->name));
	if (!self->mappings)
		return yaml_error(yaml_get(node, "format"), err,
				  "%s takes JSON documents: use the format ecs, ocsf or native",
				  sink->type->name);
	self->index = arena_strdup(arena, index);
	sink->destination = arena_printf(arena, "%s/%s", sink->destination, index);
	self->bulk_url = endpoint_url(&self->http.endpoint, "/_bulk");
	self->templates_url = endpoint_url(&self->http.endpoint, "/_index_template");
	self->template_url = endpoint_url(&self->http.endpoint,
					  arena_printf(arena, "/_index_template/%.*s?create=true",
						       (int)strcspn(index, "%"), index));
	return 0;
}

/* The date is the record's, so that a repeat meets the first copy. */
static void index_name(const struct opensearch_sink *self, const struct record *record,
		       char name[INDEX_NAME_SIZE])
{
	time_t seconds = record->time / NS_PER_SEC;
	struct tm date;

	strftime(name, INDEX_NAME_SIZE, self->index, gmtime_r(&seconds, &date));
}

/* Our template would win over the operator's, and must not turn a data stream into an index. */
static int look_for_data_stream(struct opensearch_sink *self, struct delivery *delivery)
{
	AUTO(cJSON_Delete) cJSON *answer = NULL;
	struct http *http = &self->http;
	const cJSON *item, *pattern;
	char index[INDEX_NAME_SIZE];

	if (http_request(http, "GET", self->templates_url, "application/json",
			 (struct strlist){ 0 }, delivery))
		return -EIO;
	json_parse(buf_str(&http->answer), http->answer.len, &answer, NULL);
	index_name(self, delivery->records[0], index);

	const cJSON *templates = json_get(answer, "index_templates");

	cJSON_ArrayForEach(item, templates) {
		const cJSON *template = json_get(item, "index_template");
		const cJSON *patterns = json_get(template, "index_patterns");

		cJSON_ArrayForEach(pattern, patterns)
			self->data_stream |= json_get(template, "data_stream") &&
					     cJSON_IsString(pattern) &&
					     glob_match(pattern->valuestring, index);
	}
	return 0;
}

static void add_template(struct opensearch_sink *self, const char *flat_type)
{
	struct buf *body = &self->http.body;
	int fixed = (int)strcspn(self->index, "%");
	AUTO(free)
	char *pattern = xprintf("%.*s%s", fixed, self->index, self->index[fixed] ? "*" : "");
	const char *mappings = self->mappings->data;

	json_open(body, NULL);
	json_open_array(body, "index_patterns");
	json_str(body, NULL, pattern);
	json_close_array(body);
	/* Templates whose patterns overlap must differ in priority; the more specific wins. */
	json_int(body, "priority", TEMPLATE_PRIORITY + 2 * fixed + !self->index[fixed]);
	if (self->data_stream)
		json_raw(body, "data_stream", "{}");
	json_key(body, "template");
	for (const char *at; (at = strstr(mappings, flat_types[0]));
	     mappings = at + strlen(flat_types[0]))
		buf_printf(body, "%.*s%s", (int)(at - mappings), mappings, flat_type);
	buf_add_str(body, mappings);
	json_close(body);
}

/* One that exists is the operator's, and stays. Without the right to make it, records still go. */
static int put_template(struct sink *sink, struct delivery *delivery)
{
	struct opensearch_sink *self = sink->self;
	struct http *http = &self->http;

	if (look_for_data_stream(self, delivery))
		return -EIO;
	for (size_t i = 0; i < ARRAY_SIZE(flat_types); i++) {
		add_template(self, flat_types[i]);
		if (http_request(http, "PUT", self->template_url, "application/json",
				 (struct strlist){ 0 }, delivery))
			return -EIO;
		if (http->status != 400 || !strstr(buf_str(&http->answer), flat_types[i]))
			break;
	}
	if (!http_ok(http) && !strstr(buf_str(&http->answer), "already exists")) {
		http_failure(http, NULL, &delivery->err);
		if (http->status == 401 || http->status == 429 ||
		    (http->status >= 500 && http->status != 501))
			return -EAGAIN;
		log_line("%s: going on without the index template: %s", sink->name,
			 delivery->err.text);
	}
	self->wants_template = false;
	return 0;
}

/* A data stream takes only documents that have an @timestamp, and of the formats only ECS has. */
static bool adds_timestamp(const struct sink *sink)
{
	const struct opensearch_sink *self = sink->self;

	return self->data_stream && !streq(sink->format->name, "ecs");
}

static void add_action(struct sink *sink, const struct record *record)
{
	struct opensearch_sink *self = sink->self;
	struct buf *body = &self->http.body;
	char index[INDEX_NAME_SIZE];

	index_name(self, record, index);
	json_open(body, NULL);
	json_open(body, "create");
	json_str(body, "_index", index);
	json_str(body, "_id", record->id);
	json_close(body);
	json_close(body);
	buf_add_char(body, '\n');
	/* Without its closing brace, so that a member can be added. */
	buf_add(body, record->data, record->len - 1);
	if (adds_timestamp(sink))
		json_time(body, "@timestamp", record->time);
	buf_add_str(body, "}\n");
}

static int read_item(const cJSON *item, struct record *record, struct error *err)
{
	const cJSON *result = item->child, *error = json_get(result, "error");
	const char *type = json_get_str(error, "type") ?: "error";
	const char *reason = json_get_str(error, "reason") ?: "";
	long long status = json_get_int(result, "status", 0);

	if (status / 100 == 2 || status == 409)
		record->state = RECORD_ACCEPTED;
	else if ((status == 400 || status == 413) && word_index(type, index_faults) < 0 &&
		 !strstr(reason, "no write index") && !strstr(reason, "pipeline with id"))
		record_refuse(record, "status %lld, %s: %s", status, type, reason);
	else
		return error_set(err, -EAGAIN,
				 "part of a bulk request failed with status %lld, %s: %s", status,
				 type, reason);
	return 0;
}

static int read_answer(struct http *http, struct delivery *delivery)
{
	AUTO(cJSON_Delete) cJSON *answer = NULL;
	const cJSON *items, *item;
	size_t index = 0;
	int ret = 0;

	/* The usual answer is long, and says at its start that there is nothing to read in it. */
	if (memmem(buf_str(&http->answer), MIN(http->answer.len, 80), "\"errors\":false", 14)) {
		delivery_accept(delivery);
		return 0;
	}
	json_parse(buf_str(&http->answer), http->answer.len, &answer, NULL);
	items = json_get(answer, "items");
	if (cJSON_IsFalse(json_get(answer, "errors"))) {
		delivery_accept(delivery);
		return 0;
	}
	if (!cJSON_IsArray(items) || (size_t)cJSON_GetArraySize(items) != delivery->count)
		return http_failure(http, NULL, &delivery->err);
	cJSON_ArrayForEach(item, items)
		ret = read_item(item, delivery->records[index++], &delivery->err) ?: ret;
	return ret;
}

static int opensearch_send(struct sink *sink, struct delivery *delivery)
{
	struct opensearch_sink *self = sink->self;
	struct http *http = &self->http;

	if (self->wants_template && put_template(sink, delivery))
		return -EAGAIN;
	for (size_t i = 0; i < delivery->count; i++)
		add_action(sink, delivery->records[i]);
	if (http_request(http, "POST", self->bulk_url, "application/x-ndjson",
			 (struct strlist){ 0 }, delivery))
		return -EIO;
	/*
	 * A sink that may not read templates learns only here that it writes to a data stream.
	 * OpenSearch and Elasticsearch word the refusal differently, but both name the field so.
	 */
	if (!self->data_stream && strstr(buf_str(&http->answer), "timestamp field")) {
		self->data_stream = true;
		return opensearch_send(sink, delivery);
	}
	return http_ok(http) ? read_answer(http, delivery) :
			       http_failure(http, NULL, &delivery->err);
}

static const char *const keys[] = {
	HTTP_KEYS,	"index",	"template",    "username",    "password_file",
	"password_env", "api_key_file", "api_key_env", "data_stream", NULL,
};

#define BULK_SINK(type_name)                                                        \
	{                                                                           \
		.name = (type_name), .keys = keys, .default_format = "ecs",         \
		.self_size = sizeof(struct opensearch_sink), .batch_records = 2000, \
		.batch_bytes = 4 << 20, .configure = opensearch_configure,          \
		.send = opensearch_send, .close = http_close,                       \
	}

const struct sink_type opensearch_sink = BULK_SINK("opensearch");
const struct sink_type elasticsearch_sink = BULK_SINK("elasticsearch");
