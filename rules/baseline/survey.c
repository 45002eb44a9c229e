#include "rules/baseline/survey.h"

#include "common/base/json.h"
#include "rules/baseline/baseline.h"

struct run {
	struct minute minutes[RATE_COUNT];
	int64_t busiest[RATE_COUNT];
};

/* One program, destination or path. */
struct usage {
	const char *name;
	struct table runs; /* those that used it */
};

struct survey {
	struct table runs; /* by the sandbox's id */
	struct table usages[ASPECT_COUNT]; /* by name */
};

struct survey *survey_new(void)
{
	return xalloc(sizeof(struct survey));
}

static void usage_free(void *value)
{
	table_free(&((struct usage *)value)->runs, NULL);
	free(value);
}

void survey_free(struct survey *survey)
{
	table_free(&survey->runs, free);
	for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
		table_free(&survey->usages[aspect], usage_free);
	free(survey);
}

void survey_add(struct survey *survey, const struct event *call)
{
	const struct sandbox_info *sandbox = call->sandbox;
	const char *id = sandbox->id ? sandbox->id : sandbox->name;
	struct run *run = table_get(&survey->runs, STR_KEY(id));
	AUTO(buf_free) struct buf name = { 0 };
	enum aspect aspect = baseline_name(call, &name);
	enum rate rate = baseline_rate(call);

	if (!run) {
		run = xalloc(sizeof(*run));
		table_put(&survey->runs, STR_KEY(id), run);
	}
	if (rate != RATE_COUNT) {
		minute_add(&run->minutes[rate], call->time);
		run->busiest[rate] = MAX(run->busiest[rate], run->minutes[rate].count);
	}
	if (aspect == ASPECT_COUNT)
		return;

	struct usage *usage = table_get(&survey->usages[aspect], name.data, name.len);

	if (!usage) {
		usage = xalloc(sizeof(*usage));
		table_put(&survey->usages[aspect], name.data, name.len, usage);
		usage->name = survey->usages[aspect].newest->key;
	}
	table_put(&usage->runs, STR_KEY(id), run);
}

size_t survey_runs(const struct survey *survey)
{
	return survey->runs.count;
}

/* The commonest first. */
static int usage_order(const void *a, const void *b)
{
	const struct usage *left = a, *right = b;

	if (left->runs.count != right->runs.count)
		return left->runs.count > right->runs.count ? -1 : 1;
	return strcmp(left->name, right->name);
}

static void usages_write(const struct table *usages, const char *key, bool json, struct buf *out)
{
	AUTO(free) struct usage *sorted = xalloc((usages->count + 1) * sizeof(*sorted));
	size_t count = 0;

	TABLE_EACH(entry, usages)
		sorted[count++] = *(const struct usage *)entry->value;
	qsort(sorted, count, sizeof(*sorted), usage_order);
	if (json)
		json_open(out, key);
	else
		buf_printf(out, "%s:%s\n", key, count ? "" : " {}");
	for (size_t i = 0; i < count; i++) {
		if (json)
			buf_add_str(out, i ? "," : "");
		else
			buf_add_str(out, "  ");
		json_quote(out, STR_KEY(sorted[i].name), false);
		buf_printf(out, json ? ":%zu" : ": %zu\n", sorted[i].runs.count);
	}
	if (json)
		json_close(out);
}

static int count_order(const void *a, const void *b)
{
	int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;

	return (left > right) - (left < right);
}

static void rate_write(const struct survey *survey, enum rate rate, bool json, struct buf *out)
{
	AUTO(free) int64_t *busiest = xalloc((survey->runs.count + 1) * sizeof(*busiest));
	size_t count = 0;

	TABLE_EACH(entry, &survey->runs)
		busiest[count++] = ((const struct run *)entry->value)->busiest[rate];
	qsort(busiest, count, sizeof(*busiest), count_order);

	int64_t usual = busiest[count / 2], most = busiest[count ? count - 1 : 0];

	if (!json) {
		buf_printf(out, "  %s: {usual: %lld, most: %lld}\n", rate_keys[rate],
			   (long long)usual, (long long)most);
		return;
	}
	json_open(out, rate_keys[rate]);
	json_int(out, "usual", usual);
	json_int(out, "most", most);
	json_close(out);
}

void survey_write(const struct survey *survey, bool json, struct buf *out)
{
	if (json) {
		json_open(out, NULL);
		json_int(out, "runs", (int64_t)survey->runs.count);
	} else {
		buf_printf(out, "runs: %zu%s\n# Each name has the number of runs that used it.\n",
			   survey->runs.count,
			   survey->runs.count < BASELINE_RUNS_MIN ?
				   "  # too thin to say what is usual" :
				   "");
	}
	for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
		usages_write(&survey->usages[aspect], aspect_keys[aspect], json, out);
	if (json)
		json_open(out, "rates");
	else
		buf_add_str(
			out,
			"# Calls in a run's busiest minute: the median, and the highest.\nrates:\n");
	for (enum rate rate = 0; rate < RATE_COUNT; rate++)
		rate_write(survey, rate, json, out);
	if (json) {
		json_close(out);
		json_close(out);
		buf_add_char(out, '\n');
	}
}
