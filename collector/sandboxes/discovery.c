#include "collector/sandboxes/discovery.h"

#include <fcntl.h>

#include "collector/sandboxes/enrolment.h"
#include "collector/sandboxes/gate_choice.h"
#include "collector/sandboxes/outcome.h"
#include "collector/sandboxes/witness.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"

#define SCAN_DEPTH_MAX 32

static int traits_find(const struct sandboxes *all, struct sandbox_info info,
		       struct profile_traits *traits)
{
	info.id = info.name = "";
	return engine_check(
		all->engine,
		&(struct event){ .kind = KIND_SANDBOX, .op = OP_START, .sandbox = &info }, traits,
		NULL);
}

int discovery_set_patterns(struct sandboxes *all, struct error *err)
{
	struct tracer_pattern patterns[TRACER_MAX_PATTERNS] = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < all->settings->selector_count; i++) {
		const struct selector *selector = &all->settings->selectors[i];
		struct sandbox_info info = { 0 };
		struct profile_traits traits;

		selector_apply(selector, &info);
		if (!selector->cgroup || traits_find(all, info, &traits))
			continue;
		patterns[count].glob = selector->cgroup;
		gates_choose(sandboxes_best_gate(all), &traits, 0, patterns[count++].gates.by_class,
			     NULL);
	}
	return tracer_set_patterns(all->tracer, patterns, count, err);
}

static void pattern_enrol(struct sandboxes *all, const char *cgroup, uint64_t cgroup_id,
			  bool dormant)
{
	const struct selector *selector = settings_match_cgroup(all->settings, cgroup);
	struct enrolment enrolment = { .detail = { ORIGIN_PATTERN, cgroup_id },
				       .cgroup = cgroup,
				       .dormant = dormant };
	struct error err = { "no pattern matches it any more" };
	struct sandbox *sandbox;

	if (selector)
		selector_apply(selector, &enrolment.info);
	if (selector && !sandbox_start(all, &enrolment, &sandbox, &err))
		return;
	error_prefix(&err, 0, "%s is not watched", cgroup);
	log_line("%s", err.text);
	recorder_note(all->recorder, &(struct event){ .kind = KIND_GAP,
						      .op = OP_MISSING,
						      .cgroup = cgroup,
						      .reason = err.text });
	if (cgroup_id)
		tracer_forget(all->tracer, cgroup_id);
}

void discovery_appeared(struct sandboxes *all, uint64_t cgroup_id, const char *cgroup)
{
	if (!sandbox_by_cgroup(all, cgroup_id))
		pattern_enrol(all, cgroup, cgroup_id, true);
}

/* Enrols a cgroup that exists, if a pattern matches it. */
static void pattern_try(struct sandboxes *all, const char *cgroup)
{
	AUTO(close) int fd = -1;

	if (sandbox_around(all, cgroup) || !settings_match_cgroup(all->settings, cgroup))
		return;
	fd = cgroup_open(cgroup);
	if (fd >= 0)
		pattern_enrol(all, cgroup, 0, !cgroup_read(fd, "cgroup.events", "populated"));
}

static void unknown_adopt(struct sandboxes *all, const struct tracer_unclaimed *found)
{
	const struct selector *selector = settings_match_cgroup(all->settings, found->path);
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(close) int fd = cgroup_open(found->path);
	struct enrolment enrolment = { .cgroup = arena_strdup(&arena, found->path),
				       .dormant = found->dormant };
	struct event witness = { .cgroup = enrolment.cgroup };
	struct profile_traits traits;
	struct sandbox *sandbox;
	struct error err;

	/* Under its old id, so that its run and its keeper find it again. */
	if (!witness_read(all, fd, &arena, &witness))
		enrolment.info = *witness.sandbox;
	else if (selector)
		selector_apply(selector, &enrolment.info);
	else
		enrolment.info.id = skip_prefix(enrolment.cgroup, OWN_CGROUP_PREFIX);
	if (enrolment.info.id && (strlen(enrolment.info.id) != SANDBOX_ID_DIGITS ||
				  sandbox_by_id(all, enrolment.info.id)))
		enrolment.info.id = NULL;
	enrolment.detail = start_detail_read(&witness);
	enrolment.detail.cgroup_id = found->cgroup_id;
	enrolment.detail.filtered |= gates_classes(found->by_class, GATE_SECCOMP);
	if (!witness.sandbox && selector)
		enrolment.detail.origin = ORIGIN_PATTERN;
	if (traits_find(all, enrolment.info, &traits) ||
	    (!traits.enforcing && witness.sandbox && !witness.enforced)) {
		enrolment.info.profile = witness.enforced == FLAG_FALSE ? "observe" : NULL;
		enrolment.info.agent = NULL;
	}
	enrolment.doubt = arena_printf(
		&arena,
		"the journal does not have this live sandbox, so its risk, its answers and any rules of its own are lost, and its profile is now %s",
		enrolment.info.profile ? enrolment.info.profile : DEFAULT_PROFILE);
	if (sandbox_start(all, &enrolment, &sandbox, &err)) {
		error_prefix(&err, 0, "the calls of %s are refused, since it cannot be watched",
			     enrolment.cgroup);
		recorder_gap(all->recorder, NULL, err.text);
		return;
	}
	if (witness.state == STATE_KILLED)
		outcome_record(sandbox, &(struct event){ .kind = KIND_SANDBOX, .op = OP_KILL },
			       NULL);
	sandbox_review(sandbox);
}

void discovery_adopt_unknown(struct sandboxes *all, uint64_t cgroup_id)
{
	AUTO(free) struct tracer_unclaimed *list = NULL;
	size_t count = tracer_list_unclaimed(all->tracer, &list);

	for (size_t i = 0; i < count; i++) {
		if ((cgroup_id && list[i].cgroup_id != cgroup_id) ||
		    sandbox_by_cgroup(all, list[i].cgroup_id))
			continue;
		if (list[i].path) {
			unknown_adopt(all, &list[i]);
		} else if (!cgroup_id) {
			recorder_gap(
				all->recorder, NULL,
				"a sandbox that the journal does not have ended while no collector ran");
			tracer_forget(all->tracer, list[i].cgroup_id);
		}
	}
}

void discovery_end_over(struct sandboxes *all)
{
	all->any_over = false;
	TABLE_EACH(entry, &all->by_id) {
		struct sandbox *sandbox = entry->value;
		const char *reason = sandbox->over ? sandbox_reason_to_end(sandbox) : NULL;
		AUTO(free) char *selected = NULL;

		sandbox->over = false;
		if (!reason)
			continue;
		if (sandbox->origin == ORIGIN_PATTERN && sandbox->state == STATE_KILLED)
			selected = xstrdup(sandbox->cgroup);
		sandbox_end(sandbox, reason, NULL);
		/* What starts in that cgroup next is a new sandbox. */
		if (selected)
			pattern_try(all, selected);
	}
}

struct scan {
	struct sandboxes *all;
	struct buf path;
	int levels; /* that remain */
};

static void scan_child(int parent_fd, const char *name, void *context)
{
	AUTO(close) int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct scan *scan = context;
	size_t len = scan->path.len;

	buf_printf(&scan->path, "/%s", name);
	pattern_try(scan->all, scan->path.data);
	if (--scan->levels > 0 && fd >= 0 && !sandbox_around(scan->all, scan->path.data))
		cgroup_each_child(fd, scan_child, scan);
	scan->levels++;
	buf_truncate(&scan->path, len);
}

/* From the folder before the first wildcard, and no deeper than the pattern reaches. */
static void scan_pattern(struct sandboxes *all, const char *glob)
{
	const char *rest = memrchr(glob, '/', strcspn(glob, "*?"));
	struct scan scan = { .all = all };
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

void discovery_scan(struct sandboxes *all)
{
	for (size_t i = 0; i < all->settings->selector_count; i++)
		if (all->settings->selectors[i].cgroup)
			scan_pattern(all, all->settings->selectors[i].cgroup);
}
