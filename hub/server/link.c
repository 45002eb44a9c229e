#include "hub/server/link.h"

#include <stdio.h>

#include "common/base/text.h"
#include "dashboards/console/guard.h"
#include "hub/server/access.h"
#include "hub/server/report.h"

#define REPORT_MAX (8 << 20)
#define UPLOAD_MAX (16 << 20)
/* Parsed, each takes about 100 bytes, however few it has in the text. */
#define JSON_VALUES_MAX 1000000
#define POLL_HOLD_NS (25 * NS_PER_SEC)
#define WORKING_MAX 100
#define HOST_NAME_LONGEST 64

static const char *hex_text(struct visit *visit, const void *data, size_t len)
{
	AUTO(buf_free) struct buf text = { 0 };

	buf_add_hex(&text, data, len);
	return arena_strdup(&visit->arena, text.data);
}

int link_admit(struct visit *visit, const struct route *route)
{
	struct exchange *exchange = &visit->exchange;
	struct error *err = &exchange->error;
	AUTO(PQclear) PGresult *rows = NULL;
	int code;

	if (link_signature_check(exchange_header(exchange, "Authorization"), visit->path,
				 &visit->signature, err))
		return -ENOKEY;
	if (route->handle == link_enrol)
		return 0;
	code = db_query(visit->db, "select id, name, revoked is not null from hosts where key = $1",
			VALUES(hex_text(visit, visit->signature.key, PUBLIC_KEY_SIZE)), &rows, err);
	if (code)
		return code;
	if (!PQntuples(rows))
		return error_set(err, -ENOKEY, "this host is not enrolled; it needs an invitation");
	if (db_bool(rows, 0, 2))
		return error_set(err, -EPERM, "this host has been revoked");
	visit->host.id = db_int(rows, 0, 0);
	snprintf(visit->host.name, sizeof(visit->host.name), "%s", db_text(rows, 0, 1));
	if (route->handle == link_report)
		exchange->body_max = REPORT_MAX;
	if (route->handle == link_result || route->handle == link_bundle)
		exchange->body_max = UPLOAD_MAX;
	return 0;
}

int link_check_body(struct visit *visit)
{
	const struct buf *body = &visit->exchange.body;
	uint8_t hash[HASH_SIZE];

	sha256(buf_str(body), body->len, hash);
	if (memcmp(hash, visit->signature.body_hash, HASH_SIZE) != 0)
		return error_set(&visit->exchange.error, -ENOKEY,
				 "the body is not the one that was signed");
	return 0;
}

static size_t count_values(const struct buf *json)
{
	bool in_string = false;
	size_t count = 0;

	for (size_t i = 0; i < json->len; i++) {
		char c = json->data[i];

		if (in_string && c == '\\')
			i++;
		else if (c == '"')
			in_string = !in_string;
		else if (!in_string && (c == ',' || c == '[' || c == '{'))
			count++;
	}
	return count;
}

/* The text is let go, since a poll stays for long and a report is large. */
static int parse_message(struct exchange *exchange, cJSON **message)
{
	int code = 0;

	if (count_values(&exchange->body) > JSON_VALUES_MAX)
		code = error_set(&exchange->error, -EMSGSIZE, "the body has over %d values",
				 JSON_VALUES_MAX);
	else if (json_parse(buf_str(&exchange->body), exchange->body.len, message, NULL) ||
		 !cJSON_IsObject(*message))
		code = error_set(&exchange->error, -EINVAL, "the body must be a JSON object");
	buf_free(&exchange->body);
	return code;
}

static bool host_name_valid(const char *name)
{
	size_t len =
		strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

	return len && len <= HOST_NAME_LONGEST && !name[len];
}

int link_enrol(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	AUTO(cJSON_Delete) cJSON *message = NULL;
	char hash[TOKEN_HASH_SIZE], fingerprint[FINGERPRINT_SIZE];
	int code = parse_message(exchange, &message);
	const char *name = json_get_str(message, "name") ?: "";

	if (code)
		return code;
	if (!host_name_valid(name))
		return error_set(
			&exchange->error, -EINVAL,
			"a host's name is 1 to %d letters, digits, dots, dashes and underscores",
			HOST_NAME_LONGEST);
	secret_hash(json_get_str(message, "invite") ?: "", hash);
	key_fingerprint(visit->signature.key, fingerprint);
	code = db_get(visit->db, "select enrol($1, $2, $3, $4, $5)",
		      VALUES(hex_text(visit, visit->signature.key, PUBLIC_KEY_SIZE), hash, name,
			     fingerprint, visit_address(visit)),
		      &exchange->out, &exchange->error);
	if (code == -EPERM && !guard_note_failure(exchange))
		return audit_refusal(visit, name, code);
	return code;
}

int link_report(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	AUTO(buf_free) struct buf checked = { 0 };
	cJSON *message = NULL;
	int code = parse_message(exchange, &message);

	if (!code)
		code = report_check(message, &checked, &exchange->error);
	cJSON_Delete(message);
	if (code)
		return code;
	return db_get(visit->db, "select take_report($1, $2)",
		      VALUES(NUMBER(visit->host.id), checked.data), &exchange->out,
		      &exchange->error);
}

struct host_poll {
	const char *working; /* an SQL array */
	int64_t policy;
};

static int poll_look(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;
	const struct host_poll *poll = visit->context;
	AUTO(PQclear) PGresult *rows = NULL;
	int code;

	/* An order is handed out only once, so it must not go to a host that has hung up. */
	if (!client_waits(exchange->console, exchange_socket(exchange)))
		return error_set(&exchange->error, -ECONNREFUSED, "this hub is stopping");
	/* With nothing announced the last reply still holds, and the host will ask again at once.
	 */
	if (exchange->out.len && visit_is_due(visit))
		return 0;
	code = db_query(visit->db, "select * from hand_out($1, $2, $3)",
			VALUES(NUMBER(visit->host.id), poll->working, NUMBER(poll->policy)), &rows,
			&exchange->error);
	if (code)
		return code;
	buf_truncate(&exchange->out, 0);
	buf_add_str(&exchange->out, db_text(rows, 0, 0));
	return db_bool(rows, 0, 1) ? 0 : visit_wait(visit, poll_look, visit->deadline);
}

int link_poll(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	struct host_poll *poll = visit->context = arena_alloc(&visit->arena, sizeof(*poll));
	int64_t hold = MIN(POLL_HOLD_NS, visit->hub->settings.silent_after_ns / 4);
	AUTO(cJSON_Delete) cJSON *message = NULL;
	AUTO(buf_free) struct buf working = { 0 };
	int code = parse_message(exchange, &message);
	const cJSON *id;

	if (code)
		return code;
	if (cJSON_GetArraySize(json_get(message, "working")) > WORKING_MAX)
		return error_set(&exchange->error, -EINVAL, "\"working\" has over %d calls",
				 WORKING_MAX);
	cJSON_ArrayForEach(id, json_get(message, "working")) {
		if (!cJSON_IsNumber(id))
			return error_set(&exchange->error, -EINVAL,
					 "\"working\" must list numbers");
		json_value(&working, NULL, id);
	}
	poll->working = arena_printf(&visit->arena, "{%s}", buf_str(&working));
	poll->policy = json_get_int(message, "policy", 0);
	/* Hosts that came at the same moment, as after a restart, drift apart. */
	hold -= hold / 5000 * arc4random_uniform(1000);
	visit->deadline = clock_monotonic_ns() + hold;
	visit_subscribe(visit, "host %lld", (long long)visit->host.id);
	return poll_look(visit);
}

static int reply_ok(struct exchange *exchange, int code)
{
	buf_add_str(&exchange->out, "{\"ok\":true}");
	return code;
}

/* The link to a next page goes into a header, and a client will send its token there. */
static const char *harmless_link(const char *link)
{
	const char *query = link ? skip_prefix(link, "</api/v1/events?") : NULL;

	if (!query || strlen(query) > 8192)
		return NULL;
	query += strspn(query,
			"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~%&=");
	return streq(query, ">; rel=\"next\"") ? link : NULL;
}

int link_result(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	AUTO(cJSON_Delete) cJSON *message = NULL;
	AUTO(buf_free) struct buf body = { 0 };
	int code = parse_message(exchange, &message);
	int64_t status = json_get_int(message, "status", 0);
	cJSON *value = cJSON_GetObjectItemCaseSensitive(message, "body");

	if (code)
		return code;
	if (!value || (status != 200 && (status < 400 || status > 599)))
		return error_set(&exchange->error, -EINVAL, "a result needs a status and a body");
	/* These would tell the person's page that its own token is bad. */
	if (status == 401 || status == 429)
		status = 502;
	result_name_host(value, visit->host.name);
	json_value(&body, NULL, value);
	return reply_ok(exchange,
			db_query(visit->db, "select take_result($1, $2, $3, $4, $5)",
				 VALUES(NUMBER(visit->host.id), exchange->id, NUMBER(status),
					harmless_link(json_get_str(message, "link")), body.data),
				 NULL, &exchange->error));
}

int link_policy(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	int code = db_get(visit->db,
			  "select document from policies, hosts "
			  "where id = $1 and serial = policy_for(id, hosts.labels)",
			  VALUES(NUMBER(visit->host.id)), &exchange->out, &exchange->error);

	if (code == -ENOENT)
		return error_set(&exchange->error, code, "no policy is meant for this host");
	exchange->type = "application/json"; /* so that it is sent as it was pushed */
	return code;
}

int link_bundle(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	struct db_values values = VALUES(NUMBER(visit->host.id), exchange->id,
					 hex_text(visit, visit->signature.body_hash, HASH_SIZE));

	values.bytes = &exchange->body;
	return reply_ok(exchange, db_query(visit->db, "select take_bundle($1, $2, $3, $4)", values,
					   NULL, &exchange->error));
}
