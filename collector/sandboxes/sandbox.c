#include "collector/gate/calls.h"
#include "collector/gate/gates.h"
#include "collector/host.h"
#include "collector/parts.h"
#include "common/base/text.h"
#include "sandbox-hooks/freezer.h"

#define ID_PREFIX_MIN 4

/* A stamped copy, in a new arena, to which the cgroup's path moves too. */
static void info_keep(struct sandbox *sandbox, const struct sandbox_info *info)
{
	struct arena arena = { 0 };
	const struct event *copy = event_copy(&arena, &(struct event){ .sandbox = info });
	struct sandbox_info *kept = (struct sandbox_info *)copy->sandbox;

	kept->stamp = stamp_next();
	sandbox->info = kept;
	sandbox->cgroup = arena_strdup(&arena, sandbox->cgroup);
	arena_free(&sandbox->arena);
	sandbox->arena = arena;
}

void sandbox_refresh(struct sandbox *sandbox)
{
	struct collector *collector = sandbox->collector;
	struct sandbox_view view;

	if (!engine_sandbox(collector->engine, sandbox->info->id, collector->recorder.time, &view))
		return;
	info_keep(sandbox, view.start->sandbox);
	sandbox->traits = view.traits;
	sandbox->state = view.state;
	gates_from_pairs(view.start->gates, sandbox->gates);
	sandbox->filtered |= gates_classes(sandbox->gates, GATE_SECCOMP);
	collector->sandboxes.timers_changed = true;
}

struct sandbox *sandbox_add(struct collector *collector, const struct event *start)
{
	struct sandbox *sandbox = xalloc(sizeof(*sandbox));
	struct sandboxes *all = &collector->sandboxes;
	AUTO(cJSON_Delete) cJSON *detail = NULL;
	const char *origin;

	if (start->detail)
		json_parse(start->detail, strlen(start->detail), &detail, NULL);
	origin = json_get_str(detail, "origin");
	*sandbox = (struct sandbox){
		.collector = collector,
		.cgroup = start->cgroup ? start->cgroup : "",
		.cgroup_fd = -1,
		.events_fd = -1,
		.origin = origin ? MAX(word_index(origin, origin_names), 0) : ORIGIN_WATCH,
		.owner = json_get_int(detail, "owner", 0),
		.started = start->time,
		.filtered = classes_from_json(json_get(detail, "seccomp")),
	};
	/* Cgroup ids start again at each boot. */
	if (streq(json_get_str(detail, "boot"), host_boot_id()))
		sandbox->cgroup_id = json_get_int(detail, "cgroup_id", 0);
	info_keep(sandbox, start->sandbox);
	sandbox_refresh(sandbox);
	table_put(&all->by_id, STR_KEY(sandbox->info->id), sandbox);
	if (sandbox->cgroup_id) {
		table_put(&all->by_cgroup_id, KEY(sandbox->cgroup_id), sandbox);
		table_put(&all->by_path, STR_KEY(sandbox->cgroup), sandbox);
	}
	return sandbox;
}

void sandbox_remove(struct sandbox *sandbox)
{
	struct sandboxes *all = &sandbox->collector->sandboxes;

	table_remove(&all->by_id, STR_KEY(sandbox->info->id));
	if (table_get(&all->by_cgroup_id, KEY(sandbox->cgroup_id)) == sandbox)
		table_remove(&all->by_cgroup_id, KEY(sandbox->cgroup_id));
	if (table_get(&all->by_path, STR_KEY(sandbox->cgroup)) == sandbox)
		table_remove(&all->by_path, STR_KEY(sandbox->cgroup));
	all->last_found = NULL;
	all->timers_changed = true;
	loop_forget(&sandbox->collector->loop, sandbox->events_fd);
	close_auto(&sandbox->events_fd);
	close_auto(&sandbox->cgroup_fd);
	calls_free(sandbox);
	recent_free(&sandbox->recent);
	arena_free(&sandbox->arena);
	free(sandbox->why);
	free(sandbox);
}

struct sandbox *sandbox_by_id(const struct collector *collector, const char *id)
{
	return id ? table_get(&collector->sandboxes.by_id, STR_KEY(id)) : NULL;
}

struct sandbox *sandbox_by_cgroup(struct collector *collector, uint64_t cgroup_id)
{
	struct sandboxes *all = &collector->sandboxes;

	if (!all->last_found || all->last_found->cgroup_id != cgroup_id)
		all->last_found = table_get(&all->by_cgroup_id, KEY(cgroup_id));
	return all->last_found;
}

struct sandbox *sandbox_around(const struct collector *collector, const char *cgroup)
{
	for (const char *end = cgroup; *end;) {
		struct sandbox *sandbox;

		end = strchrnul(end + 1, '/');
		sandbox = table_get(&collector->sandboxes.by_path, cgroup, end - cgroup);
		if (sandbox)
			return sandbox;
	}
	return NULL;
}

static size_t matches_count(const struct collector *collector, const char *word, bool by_name,
			    struct sandbox **out)
{
	size_t count = 0;

	TABLE_EACH(entry, &collector->sandboxes.by_id) {
		struct sandbox *sandbox = entry->value;

		if (by_name ?
			    streq(sandbox->info->name, word) :
			    strlen(word) >= ID_PREFIX_MIN && skip_prefix(sandbox->info->id, word)) {
			*out = sandbox;
			count++;
		}
	}
	return count;
}

int sandbox_find(const struct collector *collector, const char *word, struct sandbox **out,
		 struct error *err)
{
	struct sandbox *found = sandbox_by_id(collector, word);
	size_t count = found != NULL;

	if (!word)
		return error_set(err, -EINVAL, "the request names no sandbox");
	if (!count)
		count = matches_count(collector, word, true, &found);
	if (!count)
		count = matches_count(collector, word, false, &found);
	if (!count)
		return error_set(err, -ENOENT,
				 "no live sandbox is called \"%s\"; see \"cgwarden ps\"", word);
	if (count > 1)
		return error_set(err, -EINVAL, "%zu sandboxes are called \"%s\"; give its id",
				 count, word);
	*out = found;
	return 0;
}

bool sandbox_awaits_journal(const struct sandbox *sandbox)
{
	const struct recorder *recorder = &sandbox->collector->recorder;

	return sandbox->thaw_seq > recorder->durable ||
	       (recorder->failing && sandbox->traits.enforcing);
}

bool sandbox_is_stopped(const struct sandbox *sandbox)
{
	return sandbox->state == STATE_PAUSED || sandbox->state == STATE_SUSPENDED ||
	       sandbox_awaits_journal(sandbox);
}

static void throttle_enforce(struct sandbox *sandbox)
{
	int permille = sandbox->state == STATE_THROTTLED ? sandbox->traits.throttle_permille : 0;

	if (permille == sandbox->throttle_permille)
		return;
	sandbox->throttle_permille = permille;
	sandbox->cycled = permille && !throttle_limit(sandbox->cgroup_fd, permille);
	sandbox->throttle_off = false;
	sandbox->collector->sandboxes.cycling |= sandbox->cycled;
	if (!permille)
		throttle_unlimit(sandbox->cgroup_fd);
}

/* The only writer of a live sandbox's cgroup.freeze. */
void sandbox_enforce(struct sandbox *sandbox)
{
	bool frozen;
	int ret;

	if (sandbox->cgroup_fd < 0)
		return;
	if (sandbox->state == STATE_KILLED) {
		if (!sandbox->killed)
			sandbox->killed = cgroup_kill(sandbox->cgroup_fd) == 0;
		return;
	}
	throttle_enforce(sandbox);
	frozen = sandbox_is_stopped(sandbox) || sandbox->throttle_off || sandbox->lagging;
	if (frozen == sandbox->frozen)
		return;
	ret = freezer_set(sandbox->cgroup_fd, frozen);
	if (!ret)
		sandbox->frozen = frozen;
	else if (ret != -ENOENT && ret != -ENODEV)
		log_line("cannot %s %s: %s", frozen ? "freeze" : "thaw", sandbox->cgroup,
			 strerror(-ret));
}

void sandboxes_enforce(struct collector *collector)
{
	TABLE_EACH(entry, &collector->sandboxes.by_id)
		sandbox_enforce(entry->value);
}

bool sandbox_refreeze(struct sandbox *sandbox)
{
	bool thawed =
		sandbox->frozen && sandbox->cgroup_fd >= 0 && !freezer_is_set(sandbox->cgroup_fd);

	if (thawed)
		sandbox->frozen = false;
	sandbox_enforce(sandbox);
	if (thawed && sandbox->frozen && sandbox_is_stopped(sandbox))
		recorder_note(sandbox->collector,
			      &(struct event){ .kind = KIND_SANDBOX,
					       .op = OP_REFREEZE,
					       .sandbox = sandbox->info,
					       .state = sandbox->state,
					       .reason = "it was thawed from outside" });
	return sandbox->frozen;
}

int64_t sandboxes_cycle(struct collector *collector, int64_t now)
{
	int64_t next = 0, change;

	if (!collector->sandboxes.cycling)
		return 0;
	TABLE_EACH(entry, &collector->sandboxes.by_id) {
		struct sandbox *sandbox = entry->value;

		if (!sandbox->cycled)
			continue;
		sandbox->throttle_off =
			throttle_phase_off(sandbox->throttle_permille, now, &change);
		sandbox_enforce(sandbox);
		next = next ? MIN(next, change) : change;
	}
	collector->sandboxes.cycling = next;
	return next;
}
