#include "exporters/status.h"

#include <inttypes.h>
#include <time.h>

#include "common/base/json.h"
#include "common/protocol/config.h"
#include "journal/reader.h"

/* How long a sink that has not failed yet gets to take the last records, or to fail at them. */
#define FIRST_TRY_WAIT (250 * NS_PER_MS)
#define FIRST_TRY_POLL (2 * NS_PER_MS)

static void count_selected(const char *state, const struct sink_selection *selection,
			   int64_t last_seq, struct sink_status *status)
{
	struct reader_query query = sink_selection_query(selection);
	AUTO(reader_close) struct reader *reader = NULL;
	int64_t selected = 0, read = 0, seq = status->position.seq;
	struct event *event;

	query.after_seq = seq;
	query.before_seq = last_seq + 1;

	int item = reader_open(state, &query, &reader, NULL) ?: READER_EVENT;

	while (item > READER_END && read < LAG_READ_MAX) {
		item = reader_next(reader, &event, NULL);
		if (item != READER_EVENT)
			continue;
		read++;
		seq = event->seq;
		selected += sink_selection_matches(selection, event);
	}
	status->lag_at_most = item != READER_END;
	status->lag = selected + (status->lag_at_most ? last_seq - seq : 0);
}

void sink_status_read(const char *state, const char *name, const struct sink_selection *selection,
		      int64_t last_seq, struct sink_status *status)
{
	AUTO(sink_selection_free) struct sink_selection stored = { 0 };
	AUTO(buf_free) struct buf text = { 0 };
	struct error why;

	*status = (struct sink_status){ 0 };
	if (sink_state_load(state, name, &status->position, &why))
		status->position.last_error = why;
	status->lag = MAX(last_seq - status->position.seq, 0);
	if (!status->lag)
		return;
	if (!selection && !sink_state_load_selection(state, name, &text) &&
	    !sink_selection_parse_text(name, buf_str(&text), &stored, NULL))
		selection = &stored;
	if (!selection)
		status->lag_at_most = true;
	else if (!sink_selection_is_all(selection))
		count_selected(state, selection, last_seq, status);
}

void sink_status_to_json(struct buf *json, const char *name, const struct sink_status *status)
{
	json_open(json, NULL);
	json_str(json, "name", name);
	position_to_json(json, &status->position);
	json_int(json, "lag", status->lag);
	if (status->lag_at_most)
		json_bool(json, "lag_at_most", true);
	if (status->position.updated)
		json_time(json, "updated", status->position.updated);
	json_close(json);
}

/* Appends the sinks' names to a strlist, and returns the journal's last seq. */
static int64_t list_sinks(const char *state, struct buf *names)
{
	int64_t first, last = 0;

	sink_state_list(state, names);
	if (names->len)
		journal_extent(state, &first, &last, NULL);
	return last;
}

void exporters_status(const char *state, struct buf *json)
{
	AUTO(buf_free) struct buf names = { 0 };
	int64_t last_seq = list_sinks(state, &names);
	struct sink_status status;

	json_open_array(json, NULL);
	STRLIST_EACH(name, strlist_of(&names)) {
		sink_status_read(state, name, NULL, last_seq, &status);
		sink_status_to_json(json, name, &status);
	}
	json_close_array(json);
}

/* The names of the sinks stay in the state folder when the last is taken from the configuration. */
static bool has_exporters(const char *config_path)
{
	AUTO(config_free) struct config *config = NULL;

	return !config_load(config_path, &config, NULL) && config->exporters;
}

/* Any change of the stored position is news of the sink, good or bad. */
static void await_news(const char *state, const char *name, const struct position *known,
		       int64_t deadline)
{
	struct position now = *known;

	while (now.seq == known->seq && now.errors == known->errors &&
	       clock_monotonic_ns() < deadline) {
		nanosleep(&(struct timespec){ .tv_nsec = FIRST_TRY_POLL }, NULL);
		sink_state_load(state, name, &now, NULL);
	}
}

void exporters_warn_undelivered(const char *state, const char *config_path)
{
	int64_t deadline = clock_monotonic_ns() + FIRST_TRY_WAIT;
	AUTO(buf_free) struct buf names = { 0 };
	int64_t last_seq = list_sinks(state, &names);

	STRLIST_EACH(name, strlist_of(&names)) {
		bool served = sink_state_is_locked(state, name);
		struct sink_status status;

		if (!served && !has_exporters(config_path))
			continue;
		sink_status_read(state, name, NULL, last_seq, &status);
		if (served && status.lag && !*status.position.last_error.text) {
			await_news(state, name, &status.position, deadline);
			sink_status_read(state, name, NULL, last_seq, &status);
		}
		if (!status.lag || !*status.position.last_error.text)
			continue;
		log_line(
			"sink %s has %s%" PRId64 " undelivered record%s: %s; %s", name,
			status.lag_at_most ? "up to " : "", status.lag, status.lag == 1 ? "" : "s",
			status.position.last_error.text,
			served ?
				"the collector keeps trying" :
				"\"cgwarden export\" or the next run sends what the journal keeps");
	}
}
