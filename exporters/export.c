#include "exporters/export.h"

#include <stdio.h>
#include <time.h>

#include "common/base/text.h"
#include "exporters/sender.h"
#include "exporters/sink_state.h"
#include "journal/reader.h"

#define DRAIN_POLL (10 * NS_PER_MS)

struct exporters {
	char *state;
	struct sink **sinks;
	size_t count;
	struct buf names;
	bool partial; /* some that are configured were left out */
	struct sender **senders; /* NULL until started */
};

/* How one sink is getting on with a drain. */
struct progress {
	struct position position;
	int64_t moved_at;
	bool over;
};

static void list_names(struct exporters *exporters)
{
	buf_truncate(&exporters->names, 0);
	for (size_t i = 0; i < exporters->count; i++)
		strlist_add(&exporters->names, exporters->sinks[i]->name);
}

int exporters_new(const char *state, const struct config *config, struct exporters **out,
		  struct error *err)
{
	AUTO(exporters_free) struct exporters *exporters = xalloc(sizeof(*exporters));
	int ret = sinks_parse(config, &exporters->sinks, &exporters->count, err);

	if (ret)
		return ret;
	exporters->state = xstrdup(state);
	list_names(exporters);
	*out = MOVE(exporters);
	return 0;
}

void exporters_free(struct exporters *exporters)
{
	for (size_t i = 0; i < exporters->count; i++)
		exporters->sinks[i]->stopping = true;
	for (size_t i = 0; i < exporters->count; i++) {
		if (exporters->senders && exporters->senders[i])
			sender_free(exporters->senders[i]);
		sink_free(exporters->sinks[i]);
	}
	buf_free(&exporters->names);
	free(exporters->senders);
	free(exporters->sinks);
	free(exporters->state);
	free(exporters);
}

struct strlist exporters_names(const struct exporters *exporters)
{
	return strlist_of(&exporters->names);
}

int exporters_keep(struct exporters *exporters, struct strlist wanted, struct error *err)
{
	AUTO(free) const char **known = xalloc((2 * exporters->count + 1) * sizeof(char *));
	size_t kept = 0;

	for (size_t i = 0; i < exporters->count; i++) {
		known[2 * i] = exporters->sinks[i]->name;
		known[2 * i + 1] = exporters->sinks[i]->type->name;
	}
	STRLIST_EACH(name, wanted)
		if (!streq(name, known[MAX(word_index(name, known), 0)]))
			return word_unknown(err, "sink", name, known);
	for (size_t i = 0; i < exporters->count; i++) {
		struct sink *sink = exporters->sinks[i];

		if (strlist_has(wanted, sink->name) || strlist_has(wanted, sink->type->name))
			exporters->sinks[kept++] = sink;
		else
			sink_free(sink);
	}
	exporters->partial = kept < exporters->count;
	exporters->count = kept;
	list_names(exporters);
	return 0;
}

static int seek_one(const char *state, const struct sink *sink, int64_t seq, struct error *err)
{
	AUTO(close) int lock = sink_state_lock(state, sink->name, err);
	struct position position;

	if (lock == -EAGAIN)
		return error_set(
			err, lock,
			"another process is sending to %s: stop the collector or that export first",
			sink->name);
	if (lock < 0)
		return lock;

	int ret = sink_state_load(state, sink->name, &position, err);

	if (ret && ret != -EBADMSG)
		return ret;
	snprintf(position.type, sizeof(position.type), "%s", sink->type->name);
	position.seq = seq - 1;
	position.id[0] = '\0';
	return sink_state_save(state, sink->name, &position, err);
}

int exporters_seek(struct exporters *exporters, int64_t seq, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; i < exporters->count && !ret; i++)
		ret = seek_one(exporters->state, exporters->sinks[i], seq, err);
	return ret;
}

int exporters_start(struct exporters *exporters, struct error *err)
{
	int ret = 0;

	if (exporters->senders)
		return 0;
	if (!exporters->partial)
		ret = sink_state_set_sinks(exporters->state, exporters_names(exporters), err);
	/* A full disk is when the journal is most wanted elsewhere. */
	if (ret && ret != -ENOSPC)
		return ret;
	exporters->senders = xalloc((exporters->count + 1) * sizeof(struct sender *));
	for (size_t i = 0; i < exporters->count; i++) {
		ret = sender_start(exporters->state, exporters->sinks[i], &exporters->senders[i],
				   err);
		if (ret)
			return ret;
	}
	return 0;
}

/* The stored cursor is the measure, since the process that moves it may be another. */
static void observe(const struct exporters *exporters, size_t index, struct progress *progress)
{
	struct position now;
	struct error why;

	if (sink_state_load(exporters->state, exporters->sinks[index]->name, &now, &why))
		now.last_error = why;
	if (!progress->moved_at || now.seq != progress->position.seq ||
	    now.delivered != progress->position.delivered ||
	    now.rejected != progress->position.rejected)
		progress->moved_at = clock_monotonic_ns();
	progress->position = now;
}

static int report_behind(const struct exporters *exporters, int64_t target, struct error *err)
{
	AUTO(buf_free) struct buf text = { 0 };

	STRLIST_EACH(name, exporters_names(exporters)) {
		struct sink_status status;

		exporters_sink_status(exporters, name, target, &status);

		const char *error = status.position.last_error.text;

		/* Without a lag, it may still be stuck at the gap record that tells of a loss. */
		if (status.lag || (*error && status.position.seq < target))
			buf_printf(&text, "%s is %lld records behind: %s; ", name,
				   (long long)status.lag, *error ? error : NO_ANSWER);
	}
	if (!text.len)
		return 0;
	return error_set(err, -ETIMEDOUT, "%sthe records wait in the journal for the next export",
			 text.data);
}

int exporters_drain(struct exporters *exporters, int64_t patience_ns, struct error *err)
{
	AUTO(free) struct progress *progress = xalloc((exporters->count + 1) * sizeof(*progress));
	size_t left = exporters->count;
	int64_t first, target = 0;
	int ret = left ? journal_extent(exporters->state, &first, &target, err) : 0;

	if (ret || (ret = exporters_start(exporters, err)))
		return ret;
	for (size_t i = 0; i < exporters->count; i++)
		sender_hurry(exporters->senders[i]);
	while (left) {
		nanosleep(&(struct timespec){ .tv_nsec = DRAIN_POLL }, NULL);
		for (size_t i = 0; i < exporters->count; i++) {
			if (progress[i].over)
				continue;

			bool settled = sender_has_started(exporters->senders[i]);

			observe(exporters, i, &progress[i]);
			progress[i].over =
				(settled && progress[i].position.seq >= target) ||
				clock_monotonic_ns() - progress[i].moved_at > patience_ns;
			left -= progress[i].over;
		}
	}
	return report_behind(exporters, target, err);
}

void exporters_sink_status(const struct exporters *exporters, const char *name, int64_t last_seq,
			   struct sink_status *status)
{
	AUTO(sink_selection_free) struct sink_selection selection = { 0 };
	size_t index = 0;

	while (!streq(exporters->sinks[index]->name, name))
		index++;

	/* A selection is for one thread, and the sink's own is its sender's. */
	int ret = sink_selection_parse_text(name, exporters->sinks[index]->selection.text.data,
					    &selection, NULL);

	sink_status_read(exporters->state, name, ret ? NULL : &selection, last_seq, status);
}
