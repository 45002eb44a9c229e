/* The patterns by which the kernel enrols new cgroups, and the reports of those cgroups. */
#include "collector/tracer/glob.h"
#include "collector/tracer/state.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"

static int patterns_upload(struct tracer *tracer, const struct tracer_pattern *patterns,
			   size_t count, struct error *err)
{
	AUTO(free) struct pattern *compiled = xalloc((count + 1) * sizeof(*compiled));

	for (size_t i = 0; i < count; i++)
		if (glob_compile(patterns[i].glob, &compiled[i]) < 0)
			return error_set(
				err, -ENAMETOOLONG,
				"the cgroup pattern %.60s... has more than %d bytes: shorten it with *",
				patterns[i].glob, GLOB_BYTES_MAX);
	for (uint32_t i = 0; i < count; i++) {
		compiled[i].gates = gates_for_kernel(&patterns[i].gates);

		int code = bpf_map_update_elem(tracer->maps.patterns, &i, &compiled[i], BPF_ANY);

		if (code)
			return error_set(err, code, "cannot give the kernel the pattern %s: %s",
					 patterns[i].glob, strerror(-code));
	}
	return 0;
}

int tracer_set_patterns(struct tracer *tracer, const struct tracer_pattern *patterns, size_t count,
			struct error *err)
{
	struct kernel_pattern old[TRACER_MAX_PATTERNS];
	size_t old_count = tracer->pattern_count;
	int code;

	if (count > TRACER_MAX_PATTERNS)
		return error_set(err, -E2BIG,
				 "there are more than %d cgroup patterns: join some with *",
				 TRACER_MAX_PATTERNS);
	code = count ? call_program_wake(tracer, err) : 0;
	if (!code)
		code = patterns_upload(tracer, patterns, count, err);
	if (code)
		return code;
	memcpy(old, tracer->patterns, sizeof(old));
	for (size_t i = 0; i < count; i++)
		tracer->patterns[i] = (struct kernel_pattern){ .glob = xstrdup(patterns[i].glob) };
	tracer->pattern_count = count;
	code = attachments_refresh(tracer, err);
	__atomic_store_n(&tracer->shared->pattern_count, count, __ATOMIC_SEQ_CST);

	int uncovered = attachments_cover_all(tracer, code ? NULL : err);

	for (size_t i = 0; i < old_count; i++) {
		attachment_detach(tracer, old[i].attachment);
		free(old[i].glob);
	}
	return code ? code : uncovered;
}

/* The patterns may have changed since the kernel matched. */
void patterns_appeared(struct tracer *tracer, uint64_t cgroup_id, const char *path, int64_t time,
		       const struct tracer_sink *sink)
{
	struct enrolment *enrolment = enrolment_adopt(tracer, cgroup_id);

	if (!enrolment || enrolment->announced)
		return;
	for (size_t i = 0; i < tracer->pattern_count; i++)
		if (glob_match_path(tracer->patterns[i].glob, path)) {
			enrolment->announced = true;
			if (!enrolment->path)
				enrolment->path = xstrdup(path);
			sink->appeared(sink->context, cgroup_id, path, i, time);
			return;
		}
	if (!enrolment->inherited)
		tracer_forget(tracer, cgroup_id);
}

/* A cgroup that has been removed again has no path, so it is reported under its pattern. */
static void unreported_appeared(struct tracer *tracer, const struct slot *slot,
				const struct tracer_sink *sink)
{
	AUTO(buf_free) struct buf path = { 0 };

	if (cgroup_path_by_id(slot->cgroup_id, &path) < 0 && slot->pattern < tracer->pattern_count)
		buf_add_str(&path, tracer->patterns[slot->pattern].glob);
	patterns_appeared(tracer, slot->cgroup_id, buf_str(&path), clock_wall_ns(), sink);
}

static void unreported_collect(struct tracer *tracer, const struct tracer_sink *sink)
{
	for (struct slot *slot = tracer->slots; slot < tracer->slots + SLOTS_MAX; slot++) {
		if (slot->unreported & UNREPORTED_APPEARED)
			unreported_appeared(tracer, slot, sink);
		struct enrolment *enrolment = slot->unreported & UNREPORTED_REMOVED ?
						      enrolment_find(tracer, slot->cgroup_id) :
						      NULL;

		if (enrolment && !enrolment->removed_at) {
			enrolment->removed_at = tracer_produced(tracer) + 1;
			tracer->removals_due = true;
		}
	}
}

static void unreported_remove(struct tracer *tracer, const struct tracer_sink *sink)
{
	tracer->removals_due = false;
	for (struct slot *slot = tracer->slots; slot < tracer->slots + SLOTS_MAX; slot++) {
		struct enrolment *enrolment =
			slot->unreported ? enrolment_find(tracer, slot->cgroup_id) : NULL;

		if (!enrolment || !enrolment->removed_at)
			continue;
		if (tracer_consumed(tracer) + 1 < enrolment->removed_at) {
			tracer->removals_due = true;
			continue;
		}
		slot->unreported = 0;
		sink->removed(sink->context, enrolment->cgroup_id, clock_wall_ns());
	}
}

void patterns_catch_up(struct tracer *tracer, const struct tracer_sink *sink)
{
	if (tracer->shared->unreported_any &&
	    __atomic_exchange_n(&tracer->shared->unreported_any, false, __ATOMIC_SEQ_CST))
		unreported_collect(tracer, sink);
	if (tracer->removals_due)
		unreported_remove(tracer, sink);
}
