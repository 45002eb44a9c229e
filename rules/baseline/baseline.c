#include "rules/baseline/baseline.h"

#include "common/base/text.h"
#include "common/record/command.h"
#include "rules/engine/allow.h"
#include "rules/engine/stored.h"

#define COMMONEST_SHOWN 5
/* A rate is unusual above this many times the median, and above the floor and all that was seen. */
#define RATE_FACTOR 4
#define RATE_FLOOR 9
#define NS_PER_MINUTE (60 * NS_PER_SEC)
#define DNS_PORT 53

const char *const aspect_keys[] = { "programs", "destinations", "paths", NULL };
const char *const rate_keys[] = { "exec", "connect", "write", "delete", NULL };

static const struct {
	const char *value, *verb;
} aspects[ASPECT_COUNT] = {
	[ASPECT_PROGRAM] = { "program", "ran" },
	[ASPECT_DESTINATION] = { "destination", "connected to" },
	[ASPECT_PATH] = { "path", "worked in" },
};

static int name_order(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int usual_parse(struct arena *arena, const struct yaml *map, struct usual *usual,
		       struct error *err)
{
	AUTO(buf_free) struct buf commonest = { 0 };

	if (map && map->type != YAML_MAP)
		return yaml_error(map, err, "\"%s\" maps each name to its number of runs",
				  map->key);
	usual->names = arena_alloc(arena, (map ? map->count + 1 : 1) * sizeof(*usual->names));
	YAML_EACH(member, map) {
		if (usual->count < COMMONEST_SHOWN)
			buf_printf(&commonest, "%s%s", usual->count ? ", " : "", member->key);
		usual->names[usual->count++] = member->key;
	}
	qsort(usual->names, usual->count, sizeof(*usual->names), name_order);
	usual->commonest = arena_strdup(arena, commonest.len ? commonest.data : "none");
	return 0;
}

int baseline_parse(struct arena *arena, const struct yaml *node, const struct baseline **out,
		   struct error *err)
{
	static const char *const keys[] = { "runs",  "programs", "destinations",
					    "paths", "rates",	 NULL };
	static const char *const figures[] = { "usual", "most", NULL };
	const struct yaml *rates = yaml_get(node, "rates");

	if (!node)
		return 0;

	struct baseline *baseline = arena_alloc(arena, sizeof(*baseline));

	if (yaml_check_keys(node, keys, err) || yaml_check_keys(rates, rate_keys, err) ||
	    yaml_int(yaml_get(node, "runs"), 1, INT32_MAX, &baseline->runs, err))
		return -EINVAL;
	if (!baseline->runs)
		return yaml_error(
			node, err,
			"a baseline needs \"runs\"; \"cgwarden learn --baseline\" writes one");
	for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
		if (usual_parse(arena, yaml_get(node, aspect_keys[aspect]),
				&baseline->usual[aspect], err))
			return -EINVAL;
	for (enum rate rate = 0; rate < RATE_COUNT; rate++) {
		const struct yaml *pair = yaml_get(rates, rate_keys[rate]);

		if (yaml_check_keys(pair, figures, err) ||
		    yaml_int(yaml_get(pair, "usual"), 0, INT32_MAX, &baseline->rates[rate].usual,
			     err) ||
		    yaml_int(yaml_get(pair, "most"), 0, INT32_MAX, &baseline->rates[rate].most,
			     err))
			return -EINVAL;
	}
	*out = baseline;
	return 0;
}

/* What follows "/root" or "/home/NAME", or NULL. */
static const char *home_rest(const char *path)
{
	const char *user = skip_prefix(path, "/home/");

	if (user)
		return strchr(user, '/');
	return skip_prefix(path, "/root/") ? path + strlen("/root") : NULL;
}

/* Files differ from run to run, so a baseline knows only the area in which one lies. */
static bool area_name(const struct event *call, struct buf *name)
{
	static const char *const whole[] = { "/tmp", "/var/tmp", "/dev", "/proc" };
	const char *path = call->file.path,
		   *workspace = call->sandbox ? call->sandbox->workspace : NULL;
	bool reads = call->kind == KIND_OPEN && call->file.access != ACCESS_WRITE;

	if (workspace && !streq(workspace, "/") && path_is_under(path, workspace)) {
		buf_add_str(name, "$WORKSPACE");
		return !reads;
	}
	if (home_rest(path)) {
		buf_printf(name, "~%.*s", (int)strcspn(home_rest(path) + 1, "/") + 1,
			   home_rest(path));
		return true;
	}
	/* Every program reads all over the system. */
	if (reads)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(whole); i++) {
		if (path_is_under(path, whole[i])) {
			buf_add_str(name, whole[i]);
			return true;
		}
	}

	const char *first = strchrnul(path + 1, '/'),
		   *second = *first ? strchr(first + 1, '/') : NULL;

	buf_add(name, path, (size_t)((second ? second : first) - path));
	return true;
}

static enum aspect raw_name(const struct event *call, struct buf *name)
{
	if (call->kind == KIND_EXEC && call->process) {
		struct command_words words = process_words(call->process);
		const char *program = words.through_loader ? words.program : call->process->exe;

		if (call->process->script)
			program = call->process->script;
		buf_add_str(name, program ? path_basename(program) : "");
		return ASPECT_PROGRAM;
	}
	if (call->kind == KIND_CONNECT && (call->net.ip || call->net.host)) {
		const char *ip = call->net.ip ? call->net.ip : "";

		/* A job's own servers have another port each time. */
		if (skip_prefix(ip, "127.") || streq(ip, "::1"))
			buf_add_str(name, "loopback");
		else if (!allow_is_harmless(call) && call->net.port.value != DNS_PORT)
			allow_destination(name, call);
		return ASPECT_DESTINATION;
	}
	if (kind_info[call->kind].is_call && call->file.path && call->file.path[0] == '/' &&
	    !(call->result && call->result[0] == 'E') && area_name(call, name))
		return ASPECT_PATH;
	return ASPECT_COUNT;
}

/* A name is kept as text, since it goes into a file and into messages. */
enum aspect baseline_name(const struct event *call, struct buf *name)
{
	AUTO(buf_free) struct buf raw = { 0 };
	enum aspect aspect = raw_name(call, &raw);

	if (aspect == ASPECT_COUNT || !raw.len)
		return ASPECT_COUNT;
	text_add_visible(name, raw.data, MIN(raw.len, 200));
	return aspect;
}

enum rate baseline_rate(const struct event *call)
{
	if (call->kind == KIND_EXEC)
		return RATE_EXEC;
	if (call->kind == KIND_CONNECT)
		return event_is_from_bytes(call) ? RATE_COUNT : RATE_CONNECT;
	if (call->kind == KIND_DELETE)
		return RATE_DELETE;
	return event_classes(call) & 1U << CLASS_WRITE ? RATE_WRITE : RATE_COUNT;
}

int64_t minute_next(const struct minute *minute, int64_t now)
{
	return (uint64_t)now - (uint64_t)minute->start < NS_PER_MINUTE ? minute->count + 1 : 1;
}

void minute_add(struct minute *minute, int64_t now)
{
	minute->count = minute_next(minute, now);
	if (minute->count == 1)
		minute->start = now;
}

/* Appends the call's name if the baseline lacks it; else returns ASPECT_COUNT. */
static enum aspect departure(const struct baseline *baseline, const struct event *call,
			     struct buf *name)
{
	enum aspect aspect = baseline_name(call, name);

	if (aspect == ASPECT_COUNT)
		return aspect;

	const struct usual *usual = &baseline->usual[aspect];

	return bsearch(&name->data, usual->names, usual->count, sizeof(*usual->names), name_order) ?
		       ASPECT_COUNT :
		       aspect;
}

static void novel_add(struct buf *novel, const char *value, bool first)
{
	strlist_add(novel, value);
	if (first) {
		buf_add_str(novel, "first ");
		strlist_add(novel, value);
	}
}

void baseline_compare(const struct baseline *baseline, const struct baseline_progress *progress,
		      const struct event *call, int64_t now, struct buf *novel, struct buf *usual)
{
	AUTO(buf_free) struct buf name = { 0 };
	enum aspect aspect = departure(baseline, call, &name);
	enum rate rate = baseline_rate(call);

	if (aspect != ASPECT_COUNT) {
		buf_printf(usual, " In %lld runs, this role never %s %s. Usual: %s.",
			   (long long)baseline->runs, aspects[aspect].verb, name.data,
			   baseline->usual[aspect].commonest);
		buf_add_str(&name, aspects[aspect].value);
		novel_add(novel, aspects[aspect].value,
			  !table_get(&progress->met, name.data, name.len));
	}
	if (rate != RATE_COUNT) {
		int64_t count = minute_next(&progress->minutes[rate], now);
		int64_t median = baseline->rates[rate].usual, most = baseline->rates[rate].most;
		int64_t limit = MAX(MAX(RATE_FACTOR * median, most), RATE_FLOOR);

		if (count > limit) {
			buf_printf(
				usual,
				" This is %s call %lld within a minute. Usual: %lld, and never over %lld.",
				rate_keys[rate], (long long)count, (long long)median,
				(long long)most);
			novel_add(novel, "rate", count == limit + 1);
		}
	}
	if (novel->len && baseline->runs < BASELINE_RUNS_MIN)
		buf_printf(usual, " The baseline is thin: it needs %d runs or more.",
			   BASELINE_RUNS_MIN);
	strlist_add(novel, novel->len ? "true" : "false");
}

void baseline_follow(const struct baseline *baseline, struct baseline_progress *progress,
		     const struct event *call, int64_t now)
{
	AUTO(buf_free) struct buf name = { 0 };
	enum aspect aspect = departure(baseline, call, &name);
	enum rate rate = baseline_rate(call);

	if (aspect != ASPECT_COUNT && progress->met.count < BASELINE_MET_MAX) {
		buf_add_str(&name, aspects[aspect].value);
		table_put(&progress->met, name.data, name.len, progress);
	}
	if (rate != RATE_COUNT)
		minute_add(&progress->minutes[rate], now);
}

bool baseline_knows_destination(const struct baseline *baseline, const struct event *connect)
{
	AUTO(buf_free) struct buf name = { 0 };

	return departure(baseline, connect, &name) == ASPECT_COUNT && name.len;
}

void baseline_progress_free(struct baseline_progress *progress)
{
	table_free(&progress->met, NULL);
}

void baseline_progress_save(const struct baseline_progress *progress, struct buf *out)
{
	buf_add_varint(out, progress->met.count);
	TABLE_EACH(entry, &progress->met)
		buf_add_blob(out, entry->key, entry->key_len);
	for (enum rate rate = 0; rate < RATE_COUNT; rate++) {
		save_int(out, progress->minutes[rate].start);
		save_int(out, progress->minutes[rate].count);
	}
}

void baseline_progress_load(struct baseline_progress *progress, struct cursor *in)
{
	for (size_t left = load_count(in, BASELINE_MET_MAX); left; left--) {
		size_t len = 0;
		const void *key = cursor_blob(in, &len);

		if (key)
			table_put(&progress->met, key, len, progress);
	}
	for (enum rate rate = 0; rate < RATE_COUNT; rate++) {
		progress->minutes[rate].start = load_int(in, INT64_MAX);
		progress->minutes[rate].count = load_int(in, INT32_MAX);
	}
}
