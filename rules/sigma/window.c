/*
 * What correlations remember. A window belongs to one correlation in one sandbox, and has a group
 * of samples for each value of its group-by fields. Windows slide, and are not emptied by a hit:
 * a refused call must be refused again when it is retried.
 *
 * The saved form is varints: the version; the number of windows; for each its id as a blob, its
 * shape and number of groups; for each of those, least recently used first, its key, time and
 * number of samples; for each of those its time, value and count. Since version 2, what
 * judged_save() writes comes last.
 */
#include <math.h>

#include "rules/sigma/set.h"

#define STATE_VERSION 2
#define WINDOW_GROUPS_MAX 1024
#define WINDOW_SAMPLES_MAX 32768
/* Beyond so many samples, events that are close in time share one. */
#define GROUP_EXACT_SAMPLES 4096
#define GROUP_SLICES 1024
#define VALUE_MAX 1e13

/* Counts and sums have one for each event, value_count for each value, temporal for each rule. */
struct sample {
	int64_t time;
	uint64_t value; /* a sum in thousandths, which may wrap; or a hash */
	uint64_t count;
};

struct group {
	uint64_t key;
	int64_t time; /* of its last event */
	struct sample *samples; /* those from first to end are live */
	size_t first, end, room;
	uint64_t count, sum; /* over the live ones */
};

struct window {
	uint64_t shape;
	struct table groups;
	size_t samples;
};

struct sigma_state {
	uint64_t set_stamp;
	struct table windows; /* by the correlation's id */
	struct judged judged;
};

struct feed {
	const struct correlation *correlation;
	struct group *group;
	int64_t now, since;
};

static void group_free(void *value)
{
	struct group *group = value;

	free(group->samples);
	free(group);
}

static void window_free(void *value)
{
	struct window *window = value;

	if (window)
		table_free(&window->groups, group_free);
	free(window);
}

struct sigma_state *sigma_state_new(void)
{
	return xalloc(sizeof(struct sigma_state));
}

void sigma_state_free(struct sigma_state *state)
{
	if (!state)
		return;
	table_free(&state->windows, window_free);
	free(state->judged.entries);
	free(state);
}

struct judged *state_judged(struct sigma_state *state)
{
	return &state->judged;
}

void sigma_state_follow(struct sigma_state *state, const struct event *call)
{
	if (call->kind == KIND_EXEC && call->process)
		judged_follow_exec(&state->judged, call->process);
}

void state_follow(struct sigma_state *state, const struct sigma_set *set)
{
	if (state->set_stamp == set->stamp)
		return;
	state->set_stamp = set->stamp;
	TABLE_EACH(entry, &state->windows) {
		const struct rule *rule = table_get(&set->by_id, entry->key, entry->key_len);
		const struct window *window = entry->value;

		if (!rule || !rule->correlation || rule->correlation->shape != window->shape)
			window_free(table_remove(&state->windows, entry->key, entry->key_len));
	}
}

static size_t group_size(const struct group *group)
{
	return group->end - group->first;
}

static void group_push(struct group *group, struct sample sample)
{
	size_t size = group_size(group);

	if (group->end == group->room || group->room > 8 * size + 8) {
		if (size)
			memmove(group->samples, group->samples + group->first,
				size * sizeof(sample));
		group->first = 0;
		group->end = size;
		group->room = size + size / 2 + 2;
		group->samples = xresize(group->samples, group->room, sizeof(sample));
	}
	group->samples[group->end++] = sample;
	group->count += sample.count;
	group->sum += sample.value;
}

static void group_remove(struct group *group, size_t at)
{
	struct sample *first = group->samples + group->first;

	group->count -= group->samples[at].count;
	group->sum -= group->samples[at].value;
	memmove(first + 1, first, (at - group->first++) * sizeof(*first));
}

static void expire(const struct feed *feed)
{
	struct group *group = feed->group;

	while (group_size(group) && group->samples[group->first].time < feed->since)
		group_remove(group, group->first);
}

static void add_amount(const struct feed *feed, int64_t thousandths)
{
	struct group *group = feed->group;
	uint64_t slice = (uint64_t)feed->correlation->timespan / GROUP_SLICES;

	expire(feed);
	if (group_size(group) < GROUP_EXACT_SAMPLES ||
	    (uint64_t)feed->now - (uint64_t)group->samples[group->end - 1].time > slice) {
		group_push(group, (struct sample){ feed->now, (uint64_t)thousandths, 1 });
		return;
	}
	group->samples[group->end - 1].value += (uint64_t)thousandths;
	group->samples[group->end - 1].count++;
	group->sum += (uint64_t)thousandths;
	group->count++;
}

/* One value more than the largest bound answers every comparison exactly. */
static double count_values(const struct feed *feed, uint64_t hash)
{
	struct group *group = feed->group;
	double largest = 0;

	expire(feed);
	for (size_t at = group->first; at < group->end; at++)
		if (group->samples[at].value == hash)
			group_remove(group, at);
	group_push(group, (struct sample){ feed->now, hash, 1 });
	for (size_t i = 0; i < feed->correlation->bound_count; i++)
		largest = MAX(largest, feed->correlation->bounds[i].number);
	while ((double)group_size(group) > largest + 2)
		group_remove(group, group->first);
	return (double)group_size(group);
}

/* The percentage of the window's latest events that have this value. */
static double value_share(const struct feed *feed, uint64_t hash)
{
	struct group *group = feed->group;
	size_t same = 0;

	expire(feed);
	if (group_size(group) == GROUP_EXACT_SAMPLES)
		group_remove(group, group->first);
	group_push(group, (struct sample){ feed->now, hash, 1 });
	for (size_t at = group->first; at < group->end; at++)
		same += group->samples[at].value == hash;
	return 100 * (double)same / (double)group_size(group);
}

static int number_order(const void *a, const void *b)
{
	double left = *(const double *)a, right = *(const double *)b;

	return (left > right) - (left < right);
}

static double percentile(const struct feed *feed)
{
	const struct sample *samples = feed->group->samples + feed->group->first;
	size_t size = group_size(feed->group);
	AUTO(free) double *sorted = xalloc(size * sizeof(double));
	double rank = feed->correlation->percentile / 100 * (double)(size - 1);
	size_t below = (size_t)rank, above = MIN(below + 1, size - 1);

	for (size_t i = 0; i < size; i++)
		sorted[i] = (double)(int64_t)samples[i].value / 1000 / (double)samples[i].count;
	qsort(sorted, size, sizeof(double), number_order);
	return sorted[below] + (rank - (double)below) * (sorted[above] - sorted[below]);
}

static double aggregate(const struct feed *feed, double number)
{
	add_amount(feed, llround(MAX(-VALUE_MAX, MIN(number, VALUE_MAX)) * 1000));

	double sum = (double)(int64_t)feed->group->sum / 1000;

	if (feed->correlation->type == CORRELATION_VALUE_SUM)
		return sum;
	if (feed->correlation->type == CORRELATION_VALUE_AVG)
		return sum / (double)feed->group->count;
	return percentile(feed);
}

/*
 * A rule's sample has the last time that it matched; if they must come in order, the latest time
 * at which a run that reaches it began. Returns how many rules the event brings together.
 */
static double count_rules(const struct feed *feed, uint64_t matched)
{
	bool ordered = feed->correlation->type == CORRELATION_TEMPORAL_ORDERED;
	size_t members = feed->correlation->member_count, seen = 0, reached = 0;

	while (group_size(feed->group) < members)
		group_push(feed->group, (struct sample){ .time = INT64_MIN });

	struct sample *steps = feed->group->samples + feed->group->first;

	/* Backwards, so that one event is not two steps of a run. */
	for (size_t i = members; i--;) {
		int64_t began = ordered && i ? steps[i - 1].time : feed->now;

		if (matched & BIT(i) && began >= feed->since) {
			steps[i].time = began;
			reached = MAX(reached, i + 1);
		}
		seen += steps[i].time >= feed->since;
	}
	return (double)(ordered ? reached : seen);
}

/* NAN if the event does not count. */
static double measure(const struct feed *feed, uint64_t matched, struct subject *subject)
{
	const struct correlation *correlation = feed->correlation;
	const struct member *member = &correlation->members[__builtin_ctzll(matched)];
	double number;

	if (correlation->type >= CORRELATION_TEMPORAL) {
		number = count_rules(feed, matched);
		return number ? number : NAN;
	}
	if (correlation->type == CORRELATION_EVENT_COUNT) {
		add_amount(feed, 0);
		return (double)feed->group->count;
	}

	const struct values *values = subject_values(subject, member->value);

	if (!values->count)
		return NAN;
	if (correlation->measures_share)
		return value_share(feed,
				   hash_bytes(values->items[0].text, values->items[0].len, 0));
	if (correlation->type == CORRELATION_VALUE_COUNT)
		return count_values(feed,
				    hash_bytes(values->items[0].text, values->items[0].len, 0));
	return number_parse(values->items[0].text, &number) ? aggregate(feed, number) : NAN;
}

static uint64_t group_key(const struct correlation *correlation, size_t member,
			  struct subject *subject)
{
	uint64_t key = 0;

	for (size_t i = 0; i < correlation->group_by_count; i++) {
		const struct values *values =
			subject_values(subject, correlation->members[member].group_by[i]);

		key = values->count ?
			      hash_bytes(values->items[0].text, values->items[0].len + 1, key) :
			      hash_bytes("", 0, key);
	}
	return key;
}

/* The group, made the most recently used. */
static struct group *window_group(struct window *window, uint64_t key)
{
	struct group *group = window->groups.newest ? window->groups.newest->value : NULL;

	if (group && group->key == key)
		return group;
	group = table_remove(&window->groups, KEY(key));
	if (!group)
		group = xalloc(sizeof(*group));
	group->key = key;
	table_put(&window->groups, KEY(key), group);
	return group;
}

static void window_trim(struct window *window, int64_t since)
{
	while (window->groups.count > 1) {
		struct group *oldest = window->groups.oldest->value;

		if (oldest->time >= since && window->groups.count <= WINDOW_GROUPS_MAX &&
		    window->samples <= WINDOW_SAMPLES_MAX)
			return;
		window->samples -= group_size(oldest);
		group_free(table_remove(&window->groups, KEY(oldest->key)));
	}
}

static bool group_feed(struct window *window, const struct correlation *correlation, uint64_t key,
		       uint64_t matched, struct subject *subject)
{
	struct feed feed = { correlation, window_group(window, key),
			     .now = subject->context->time };

	if (__builtin_sub_overflow(feed.now, correlation->timespan, &feed.since) ||
	    feed.since == INT64_MIN)
		feed.since = INT64_MIN + 1;
	window->samples -= group_size(feed.group);

	double number = measure(&feed, matched, subject);
	bool holds = !isnan(number);

	feed.group->time = feed.now;
	window->samples += group_size(feed.group);
	window_trim(window, feed.since);
	for (size_t i = 0; i < correlation->bound_count && holds; i++)
		holds = number_compare(number, correlation->bounds[i].comparison,
				       correlation->bounds[i].number);
	return holds;
}

static struct window *state_window(struct sigma_state *state, const char *id, size_t len,
				   uint64_t shape)
{
	struct window *window = table_get(&state->windows, id, len);

	if (!window) {
		window = xalloc(sizeof(*window));
		window->shape = shape;
		table_put(&state->windows, id, len, window);
	}
	return window;
}

bool window_feed(struct sigma_state *state, const char *id, const struct correlation *correlation,
		 uint64_t matched, struct subject *subject)
{
	struct window *window = state_window(state, STR_KEY(id), correlation->shape);
	bool ordered = correlation->type == CORRELATION_TEMPORAL_ORDERED, holds = false;

	/* Through aliases, the rules that one event matched can put it in different groups. */
	while (matched) {
		size_t first = (size_t)__builtin_ctzll(matched);
		uint64_t key = group_key(correlation, first, subject), together = BIT(first);

		for (size_t i = first + 1; i < correlation->member_count; i++)
			if (matched & BIT(i) && group_key(correlation, i, subject) == key)
				together |= BIT(i);
		/* A later step begins no run, and must not push out the groups that have one. */
		if (!ordered || together & 1 || table_get(&window->groups, KEY(key)))
			holds |= group_feed(window, correlation, key, together, subject);
		matched &= ~together;
	}
	return holds;
}

int64_t window_room(const struct sigma_state *state, const char *id,
		    const struct correlation *correlation, uint64_t members, int64_t now)
{
	const struct window *window = table_get(&state->windows, STR_KEY(id));
	bool has_group = false;
	uint64_t most = 0;
	double room = 0;

	for (const struct table_entry *entry = window ? window->groups.newest : NULL; entry;
	     entry = entry->older) {
		const struct group *group = entry->value;

		if (now - group->time > correlation->timespan)
			break;
		has_group = true;
		most = MAX(most, group->count);
	}
	/* Only its first step begins a run. */
	if (correlation->type == CORRELATION_TEMPORAL_ORDERED)
		return has_group || members & 1 ? 0 : INT64_MAX;
	if (correlation->type != CORRELATION_EVENT_COUNT)
		return 0;
	for (size_t i = 0; i < correlation->bound_count; i++) {
		const struct bound *bound = &correlation->bounds[i];

		if (bound->comparison == COMPARE_EQ || bound->comparison >= COMPARE_GT)
			room = MAX(room, bound->number - 1 - (double)most);
	}
	return (int64_t)MIN(room, (double)INT32_MAX);
}

static void group_save(const struct group *group, struct buf *out)
{
	buf_add_varint(out, group->key);
	buf_add_varint(out, (uint64_t)group->time);
	buf_add_varint(out, group_size(group));
	for (size_t at = group->first; at < group->end; at++) {
		buf_add_varint(out, (uint64_t)group->samples[at].time);
		buf_add_varint(out, group->samples[at].value);
		buf_add_varint(out, group->samples[at].count);
	}
}

void sigma_state_save(const struct sigma_state *state, struct buf *out)
{
	buf_add_varint(out, STATE_VERSION);
	buf_add_varint(out, state->windows.count);
	TABLE_EACH(entry, &state->windows) {
		const struct window *window = entry->value;

		buf_add_blob(out, entry->key, entry->key_len);
		buf_add_varint(out, window->shape);
		buf_add_varint(out, window->groups.count);
		TABLE_EACH(group, &window->groups)
			group_save(group->value, out);
	}
	judged_save(&state->judged, out);
}

static void group_load(struct window *window, struct cursor *in)
{
	struct group *group = window_group(window, cursor_varint(in));

	group->time = (int64_t)cursor_varint(in);
	for (uint64_t left = cursor_varint(in); left && !in->bad; left--) {
		struct sample sample;

		sample.time = (int64_t)cursor_varint(in);
		sample.value = cursor_varint(in);
		sample.count = cursor_varint(in);
		group_push(group, sample);
		window->samples++;
	}
}

static void window_load(struct sigma_state *state, struct cursor *in)
{
	size_t len = 0;
	const char *id = cursor_blob(in, &len);

	if (!id)
		return;

	struct window *window = state_window(state, id, len, cursor_varint(in));

	for (uint64_t left = cursor_varint(in); left && !in->bad; left--)
		group_load(window, in);
}

int sigma_state_load(struct cursor *in, struct sigma_state **out, struct error *err)
{
	AUTO(sigma_state_free) struct sigma_state *state = sigma_state_new();
	uint64_t version = cursor_varint(in);

	if ((version < 1 || version > STATE_VERSION) && !in->bad)
		return error_set(err, -EPROTO, "correlation windows of a newer release: upgrade");
	for (uint64_t left = cursor_varint(in); left && !in->bad; left--)
		window_load(state, in);
	if (version >= 2)
		judged_load(&state->judged, in);
	if (in->bad)
		return error_set(err, -EBADMSG, "the saved correlation windows are cut short");
	*out = MOVE(state);
	return 0;
}
