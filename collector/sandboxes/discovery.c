#include "collector/sandboxes/discovery.h"

#include <fcntl.h>

#include "collector/gate/gates.h"
#include "collector/parts.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"

#define SCAN_DEPTH_MAX 32

void selector_apply(const struct selector *selector, struct sandbox_info *info)
{
	info->profile = selector->profile ? selector->profile : DEFAULT_PROFILE;
	info->labels = selector->labels;
	info->workspace = selector->workspace;
}

int discovery_set_patterns(struct collector *collector, struct error *err)
{
	struct tracer_pattern patterns[TRACER_MAX_PATTERNS] = { 0 };
	const struct settings *settings = collector->settings;
	size_t count = 0;

	for (size_t i = 0; i < settings->selector_count; i++) {
		struct sandbox_info info = { .id = "", .name = "" };
		struct event start = { .kind = KIND_SANDBOX, .op = OP_START, .sandbox = &info };
		struct profile_traits traits;

		selector_apply(&settings->selectors[i], &info);
		if (!settings->selectors[i].cgroup ||
		    engine_check(collector->engine, &start, &traits, NULL))
			continue;
		patterns[count].glob = settings->selectors[i].cgroup;
		gates_choose(collector, &traits, 0, patterns[count++].gates.by_class, NULL);
	}
	return tracer_set_patterns(collector->tracer, patterns, count, err);
}

static void pattern_enrol(struct collector *collector, struct enrolment *enrolment)
{
	const struct selector *selector =
		settings_match_cgroup(collector->settings, enrolment->cgroup);
	struct error err = { "no pattern matches it any more" };
	struct sandbox *sandbox;

	if (selector)
		selector_apply(selector, &enrolment->info);
	if (selector && !sandbox_start(collector, enrolment, &sandbox, &err))
		return;
	error_prefix(&err, 0, "%s is not watched", enrolment->cgroup);
	log_line("%s", err.text);
	recorder_note(collector, &(struct event){ .kind = KIND_GAP,
						  .op = OP_MISSING,
						  .cgroup = enrolment->cgroup,
						  .reason = err.text });
	if (enrolment->cgroup_id)
		tracer_forget(collector->tracer, enrolment->cgroup_id);
}

void discovery_appeared(struct collector *collector, uint64_t cgroup_id, const char *cgroup)
{
	if (!sandbox_by_cgroup(collector, cgroup_id))
		pattern_enrol(collector, &(struct enrolment){ .origin = ORIGIN_PATTERN,
							      .cgroup = cgroup,
							      .cgroup_id = cgroup_id,
							      .dormant = true });
}

void discovery_adopt(struct collector *collector, const char *cgroup)
{
	AUTO(close) int fd = -1;

	if (sandbox_around(collector, cgroup) ||
	    !settings_match_cgroup(collector->settings, cgroup))
		return;
	fd = cgroup_open(cgroup);
	if (fd >= 0)
		pattern_enrol(collector,
			      &(struct enrolment){
				      .origin = ORIGIN_PATTERN,
				      .cgroup = cgroup,
				      .dormant = !cgroup_read(fd, "cgroup.events", "populated") });
}

struct scan {
	struct collector *collector;
	struct buf path;
	int levels; /* that remain */
};

static void scan_child(int parent_fd, const char *name, void *context)
{
	AUTO(close) int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct scan *scan = context;
	size_t len = scan->path.len;

	buf_printf(&scan->path, "/%s", name);
	discovery_adopt(scan->collector, scan->path.data);
	if (--scan->levels > 0 && fd >= 0 && !sandbox_around(scan->collector, scan->path.data))
		cgroup_each_child(fd, scan_child, scan);
	scan->levels++;
	buf_truncate(&scan->path, len);
}

/* From the folder before the first wildcard, and no deeper than the pattern reaches. */
static void scan_pattern(struct collector *collector, const char *glob)
{
	const char *rest = memrchr(glob, '/', strcspn(glob, "*?"));
	struct scan scan = { .collector = collector };
	AUTO(close) int fd = -1;

	buf_add(&scan.path, glob, rest - glob);
	for (; *rest; rest++)
		scan.levels += *rest == '/';
	if (strstr(glob, "**"))
		scan.levels = SCAN_DEPTH_MAX;
	fd = cgroup_open(scan.path.data);
	if (fd >= 0)
		cgroup_each_child(fd, scan_child, &scan);
	buf_free(&scan.path);
}

void discovery_scan(struct collector *collector)
{
	for (size_t i = 0; i < collector->settings->selector_count; i++)
		if (collector->settings->selectors[i].cgroup)
			scan_pattern(collector, collector->settings->selectors[i].cgroup);
}
