#include "hub/link/reports.h"

#include <stdio.h>

#include "analysis/follow.h"
#include "common/base/file.h"
#include "common/base/table.h"
#include "common/protocol/control.h"
#include "exporters/batch_reader.h"
#include "hub/link/bundles.h"

#define WAIT_MS 100
#define REFRESH (60 * NS_PER_SEC) /* of all that is open, for its usage and its decaying risk */
#define COLLECTOR_RETRY NS_PER_SEC
#define PAUSE_MIN (10 * NS_PER_MS)
#define PAUSE_WHILE_MISSING (200 * NS_PER_MS)
/* A report may have 8 MiB, of which its last record can have 1 and its last description 3. */
#define DESCRIPTIONS_TO_RECORDS 2
#define SINGLY_MAX 16 /* sandboxes; for more, one question about all of them is cheaper */
#define RECORD_BYTES_LEAST (16 << 10)

struct reporter {
	struct hub_link *link;
	struct hub_client client;
	struct bundle_sender bundles;
	char *host; /* the name that the hub knows it by; NULL until it has enrolled */
	bool in_step; /* turn and the reader are the hub's */
	int64_t turn;
	struct buf cursor;
	struct batch_reader reader;
	struct batch batch;
	struct table stale; /* ids of sandboxes and requests whose description the hub needs */
	size_t describe_until; /* the length of the report at which it takes no more descriptions */
	int64_t refresh_at;
	struct error said; /* of the link's state, last */
};

/* Logs each change of state, and keeps the last for "cgwarden doctor". */
static void state_say(struct reporter *reporter, const char *text)
{
	AUTO(free) char *path = xprintf("%s/" LINK_STATUS_FILE, reporter->link->state);

	if (streq(text, reporter->said.text))
		return;
	error_set(&reporter->said, 0, "%s", text);
	log_line("hub: %s", text);
	file_replace(path, text, strlen(text), 0664);
}

/* A host that has enrolled before gets the same reply, and uses no invitation up. */
static int enrol(struct reporter *reporter, struct error *err)
{
	struct hub_link *link = reporter->link;
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf body = { 0 };
	int ret;

	json_open(&body, NULL);
	json_str(&body, "invite", link->invite ? link->invite : "");
	json_str(&body, "name", link->name);
	json_close(&body);
	ret = hub_post(&reporter->client, "enrol", &body, &reply, err);
	if (!ret && !json_get_str(reply, "host"))
		ret = error_set(err, -EIO, "the hub names no host");
	if (ret == -EINVAL && !link->invite)
		return error_prefix(err, ret, "cannot enrol, and has no readable invite_file");
	if (ret)
		return error_prefix(err, ret, "cannot enrol");
	reporter->host = xstrdup(json_get_str(reply, "host"));
	if (!link->enrolled)
		json_get_pairs(reply, "labels", &link->labels);
	link->enrolled = true;
	return 0;
}

/* A report without a turn changes nothing, and is answered with the hub's turn and cursor. */
static int step_find(struct reporter *reporter, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf body = { 0 };
	struct position position = { 0 };
	const char *cursor;
	int ret;

	buf_add_str(&body, "{}");
	ret = hub_post(&reporter->client, "report", &body, &reply, err);
	if (ret)
		return ret;
	cursor = json_get_str(reply, "cursor");
	/* The cursor is the id of the last record that was read. */
	snprintf(position.id, sizeof(position.id), "%s", cursor ? cursor : "");
	position.seq = MAX(record_id_seq(position.id), 0);
	batch_reader_close(&reporter->reader);
	ret = batch_reader_open(&reporter->reader, &position, err);
	buf_truncate(&reporter->cursor, 0);
	buf_add_str(&reporter->cursor, position.id);
	reporter->turn = json_get_int(reply, "turn", 0);
	reporter->refresh_at = 0;
	reporter->in_step = !ret;
	return ret;
}

static void stale_add(struct reporter *reporter, const char *id)
{
	if (id)
		table_put(&reporter->stale, STR_KEY(id), reporter);
}

static void records_add(struct reporter *reporter, struct buf *out)
{
	json_open_array(out, "records");
	for (size_t i = 0; i < reporter->batch.count; i++) {
		const struct record *record = &reporter->batch.records[i];

		stale_add(reporter, record->sandbox_id);
		if (record->state == RECORD_REFUSED) {
			log_line("hub: record %s is left out: %s", record->id, record->refusal);
			continue;
		}
		json_key(out, NULL);
		buf_add(out, record->data, record->len);
	}
	json_close_array(out);
}

static bool is_stale(const struct reporter *reporter, const char *id)
{
	return id && (!reporter->refresh_at || table_get(&reporter->stale, STR_KEY(id)));
}

/* If the report is full, the id goes into left, for the next one. */
static bool has_room(struct reporter *reporter, const struct buf *out, const char *id,
		     struct table *left)
{
	if (out->len > reporter->describe_until)
		table_put(left, STR_KEY(id), reporter);
	return out->len <= reporter->describe_until;
}

static void requests_add(struct reporter *reporter, const cJSON *open, struct buf *out,
			 struct table *left)
{
	const cJSON *item;

	json_open_array(out, "requests");
	cJSON_ArrayForEach(item, open) {
		const char *id = json_get_str(item, "id");
		AUTO(free) char *target = xprintf("/api/v1/requests/%s", id);
		AUTO(cJSON_Delete) cJSON *request = NULL;

		if (!is_stale(reporter, id) &&
		    !is_stale(reporter, json_get_str(item, "sandbox_id")))
			continue;
		/* It may have been answered just now, and the next report has that record. */
		if (has_room(reporter, out, id, left) &&
		    !console_get(reporter->link->console, target, &request, NULL) &&
		    !json_get(request, "answer"))
			json_value(out, NULL, request);
	}
	json_close_array(out);
}

/* The descriptions of at least those live sandboxes that are stale. */
static cJSON *sandboxes_describe(const struct reporter *reporter, const cJSON *live)
{
	struct console *console = reporter->link->console;
	cJSON *described = NULL;
	const cJSON *id;

	if (!reporter->refresh_at || reporter->stale.count > SINGLY_MAX) {
		console_get(console, "/api/v1/sandboxes", &described, NULL);
		return described;
	}
	described = cJSON_CreateArray();
	cJSON_ArrayForEach(id, live) {
		AUTO(free) char *target = NULL;
		cJSON *sandbox = NULL;

		if (!is_stale(reporter, cJSON_GetStringValue(id)))
			continue;
		target = xprintf("/api/v1/sandboxes/%s", cJSON_GetStringValue(id));
		if (!console_get(console, target, &sandbox, NULL))
			cJSON_AddItemToArray(described, sandbox);
	}
	return described;
}

/* Adds what is open now, unless the collector does not answer. */
static void present_add(struct reporter *reporter, struct buf *out)
{
	const struct message ask_open = { .type = MESSAGE_PENDING, .ids = true };
	const struct message ask_live = { .type = MESSAGE_PS, .ids = true };
	struct hub_link *link = reporter->link;
	AUTO(cJSON_Delete) cJSON *open = NULL;
	AUTO(cJSON_Delete) cJSON *live = NULL;
	AUTO(cJSON_Delete) cJSON *sandboxes = NULL;
	struct table left = { 0 };
	const cJSON *item;

	if (control_tell(link->state, &ask_live, &live, NULL) ||
	    control_tell(link->state, &ask_open, &open, NULL)) {
		table_free(&reporter->stale, NULL);
		reporter->refresh_at = clock_monotonic_ns() + COLLECTOR_RETRY;
		return;
	}
	json_value(out, "live", json_get(live, "sandboxes"));
	json_open_array(out, "open");
	cJSON_ArrayForEach(item, json_get(open, "requests"))
		json_str(out, NULL, json_get_str(item, "id"));
	json_close_array(out);

	reporter->describe_until = out->len + DESCRIPTIONS_TO_RECORDS * link->reports.batch_bytes;
	requests_add(reporter, json_get(open, "requests"), out, &left);
	sandboxes = sandboxes_describe(reporter, json_get(live, "sandboxes"));
	json_open_array(out, "sandboxes");
	cJSON_ArrayForEach(item, sandboxes) {
		const char *id = json_get_str(item, "id");

		if (is_stale(reporter, id) && has_room(reporter, out, id, &left))
			json_value(out, NULL, item);
	}
	json_close_array(out);

	table_free(&reporter->stale, NULL);
	reporter->stale = left;
	if (!reporter->refresh_at)
		reporter->refresh_at = clock_monotonic_ns() + REFRESH;
}

static void status_add(struct hub_link *link, bool stopping, struct buf *out)
{
	AUTO(free) char *path = xprintf("%s/" JOURNAL_FOLDER "/" PUBLIC_KEY_FILE, link->state);
	uint8_t key[PUBLIC_KEY_SIZE];
	bool has_key = !public_key_load(path, key, NULL);

	LOCK(&link->lock);
	json_open(out, "status");
	json_str(out, "version", CGWARDEN_VERSION);
	if (has_key)
		json_hex(out, "journal_key", key, sizeof(key));
	json_int(out, "policy", link->policy);
	json_bool(out, "stopping", stopping);
	if (link->refused) {
		json_open(out, "refused");
		json_int(out, "serial", link->refused);
		json_str(out, "error", link->refusal.text);
		json_close(out);
	}
	json_close(out);
}

static int report_send(struct reporter *reporter, bool stopping, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf body = { 0 };
	int64_t started = clock_monotonic_ns(), pause;
	const cJSON *id;
	int ret;

	json_open(&body, NULL);
	json_int(&body, "turn", reporter->turn);
	json_str(&body, "cursor", buf_str(&reporter->cursor));
	records_add(reporter, &body);
	present_add(reporter, &body);
	status_add(reporter->link, stopping, &body);
	json_close(&body);
	/* However busy the host is, reports take at most half of this thread's time. */
	pause = MAX(clock_monotonic_ns() - started, PAUSE_MIN);

	ret = hub_post(&reporter->client, "report", &body, &reply, err);
	if (ret)
		return ret;
	if (!json_get_bool(reply, "accepted"))
		return error_set(
			err, -ESTALE,
			"the hub expected another report; if this recurs, another host has a copy of this one's key");
	reporter->link->accepted++;
	reporter->turn = json_get_int(reply, "turn", 0);
	cJSON_ArrayForEach(id, json_get(reply, "missing"))
		stale_add(reporter, cJSON_GetStringValue(id));
	bundles_offer(&reporter->bundles, json_get(reply, "bundles"));
	if (reporter->stale.count && !reporter->batch.count)
		pause = MAX(pause, PAUSE_WHILE_MISSING);
	sink_sleep(&reporter->link->calls, pause);
	return 0;
}

/* Reads on in the journal, and reports or waits. Returns 1 after the last report of a drain. */
static int reporter_advance(struct reporter *reporter, struct error *err)
{
	struct hub_link *link = reporter->link;
	/* Read first: the collector has written its last record before it asks for a drain. */
	bool draining = link->draining;
	int ret = batch_reader_fill(&reporter->reader, &reporter->batch, err);
	bool at_end = !reporter->batch.last_seq;

	if (ret)
		return ret;
	if (!at_end) {
		buf_truncate(&reporter->cursor, 0);
		buf_add_str(&reporter->cursor, reporter->batch.last_id.data);
	}
	if (draining && at_end) {
		bundles_await(&reporter->bundles);
		ret = report_send(reporter, true, err);
		/* The hub may have asked for more bundles. */
		return ret ? ret : !reporter->bundles.has_thread;
	}
	if (reporter->refresh_at && clock_monotonic_ns() >= reporter->refresh_at)
		reporter->refresh_at = 0;
	if (atomic_exchange(&link->report_wanted, false) || reporter->batch.count ||
	    reporter->stale.count || !reporter->refresh_at)
		return report_send(reporter, false, err);
	if (at_end)
		batch_reader_wait(&reporter->reader, WAIT_MS);
	return 0;
}

void *reports_run(void *context)
{
	struct hub_link *link = context;
	struct reporter reporter = { .link = link,
				     .client = hub_client_like(&link->model, &link->reports),
				     .bundles.link = link,
				     .reader = { .state = link->state, .sink = &link->reports } };
	struct backoff backoff = { 0 };
	struct error err;

	while (!link->reports.stopping && !link->drained) {
		bool draining = link->draining;
		long accepted = link->accepted;
		int ret = reporter.host ? 0 : enrol(&reporter, &err);

		if (!ret && !reporter.in_step)
			ret = step_find(&reporter, &err);
		if (!ret)
			ret = reporter_advance(&reporter, &err);
		if (ret >= 0 && accepted != link->accepted) {
			error_set(&err, 0, LINK_STATUS_GOOD "%s", reporter.host);
			state_say(&reporter, err.text);
			backoff = (struct backoff){ 0 };
		}
		link->drained = ret > 0;
		if (ret >= 0 || link->reports.stopping)
			continue;
		state_say(&reporter, err.text);
		reporter.in_step = false;
		if (ret == -ENOKEY)
			free(MOVE(reporter.host));
		/* Or one large report would keep out all that comes after it, for ever. */
		if (ret == -EMSGSIZE)
			link->reports.batch_bytes =
				MAX(link->reports.batch_bytes / 4, RECORD_BYTES_LEAST);
		/* A drain ends this pause, and gets one try. */
		if (draining)
			break;
		backoff_wait(&backoff, &link->calls);
	}
	bundles_await(&reporter.bundles);
	hub_client_close(&reporter.client);
	batch_reader_close(&reporter.reader);
	batch_free(&reporter.batch);
	table_free(&reporter.stale, NULL);
	buf_free(&reporter.cursor);
	free(reporter.host);
	return NULL;
}
