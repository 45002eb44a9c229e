#include "collector/sandboxes/sandbox.h"

#include "collector/sandboxes/gate_choice.h"
#include "collector/tools/state.h"
#include "common/base/text.h"
#include "common/linux/host.h"
#include "common/linux/process.h"

#define ID_PREFIX_MIN 4

const char *const origin_names[] = { "watch", "run", "pattern", "oci", NULL };

void start_detail_write(struct buf *json, const struct start_detail *detail, unsigned int ungated)
{
	json_open(json, NULL);
	json_str(json, "origin", origin_names[detail->origin]);
	json_str(json, "boot", host_boot_id());
	json_int(json, "cgroup_id", (int64_t)detail->cgroup_id);
	json_int(json, "owner", detail->owner);
	classes_to_json(json, "seccomp", detail->filtered);
	classes_to_json(json, "ungated", ungated);
	process_resolvers(json, 0);
	json_close(json);
}

struct start_detail start_detail_read(const struct event *start)
{
	AUTO(cJSON_Delete) cJSON *json = NULL;
	struct start_detail detail = { 0 };
	const char *origin;

	if (start->detail)
		json_parse(start->detail, strlen(start->detail), &json, NULL);
	origin = json_get_str(json, "origin");
	if (origin)
		detail.origin = MAX(word_index(origin, origin_names), 0);
	else if (start->cgroup && skip_prefix(start->cgroup, OWN_CGROUP_PREFIX))
		detail.origin = ORIGIN_RUN;
	/* Cgroup ids start again at each boot. */
	if (streq(json_get_str(json, "boot"), host_boot_id()))
		detail.cgroup_id = json_get_int(json, "cgroup_id", 0);
	detail.owner = json_get_int(json, "owner", 0);
	detail.filtered = classes_from_json(json_get(json, "seccomp"));
	return detail;
}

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
	struct sandboxes *all = sandbox->all;
	struct sandbox_view view;

	if (!engine_sandbox(all->engine, sandbox->info->id, all->recorder->time, &view))
		return;
	info_keep(sandbox, view.start->sandbox);
	sandbox->traits = view.traits;
	sandbox->state = view.state;
	gates_from_pairs(view.start->gates, sandbox->gates);
	sandbox->filtered |= gates_classes(sandbox->gates, GATE_SECCOMP);
	all->timers_changed = true;
}

void sandbox_set_cgroup_id(struct sandbox *sandbox, uint64_t cgroup_id)
{
	sandbox->cgroup_id = cgroup_id;
	table_put(&sandbox->all->by_cgroup_id, KEY(cgroup_id), sandbox);
	table_put(&sandbox->all->by_path, STR_KEY(sandbox->cgroup), sandbox);
}

struct sandbox *sandbox_add(struct sandboxes *all, const struct event *start)
{
	struct start_detail detail = start_detail_read(start);
	struct sandbox *sandbox = xalloc(sizeof(*sandbox));

	*sandbox = (struct sandbox){
		.all = all,
		.cgroup = start->cgroup ? start->cgroup : "",
		.cgroup_fd = -1,
		.events_fd = -1,
		.origin = detail.origin,
		.owner = detail.owner,
		.started = start->time,
		.filtered = detail.filtered,
	};
	info_keep(sandbox, start->sandbox);
	sandbox_refresh(sandbox);
	table_put(&all->by_id, STR_KEY(sandbox->info->id), sandbox);
	if (detail.cgroup_id)
		sandbox_set_cgroup_id(sandbox, detail.cgroup_id);
	return sandbox;
}

void sandbox_remove(struct sandbox *sandbox)
{
	struct sandboxes *all = sandbox->all;

	table_remove(&all->by_id, STR_KEY(sandbox->info->id));
	if (table_get(&all->by_cgroup_id, KEY(sandbox->cgroup_id)) == sandbox)
		table_remove(&all->by_cgroup_id, KEY(sandbox->cgroup_id));
	if (table_get(&all->by_path, STR_KEY(sandbox->cgroup)) == sandbox)
		table_remove(&all->by_path, STR_KEY(sandbox->cgroup));
	all->last_found = NULL;
	all->timers_changed = true;
	loop_forget(all->loop, sandbox->events_fd);
	close_auto(&sandbox->events_fd);
	close_auto(&sandbox->cgroup_fd);
	table_free(&sandbox->pending_calls, free);
	recent_free(&sandbox->recent);
	sandbox_tools_free(sandbox->tools);
	arena_free(&sandbox->arena);
	free(sandbox->why);
	free(sandbox);
}

void sandboxes_free(struct sandboxes *all)
{
	TABLE_EACH(entry, &all->by_id)
		sandbox_remove(entry->value);
	table_free(&all->by_id, NULL);
	table_free(&all->by_cgroup_id, NULL);
	table_free(&all->by_path, NULL);
	table_free(&all->leased, NULL);
	table_free(&all->answers, free);
}

struct sandbox *sandbox_by_id(const struct sandboxes *all, const char *id)
{
	return id ? table_get(&all->by_id, STR_KEY(id)) : NULL;
}

struct sandbox *sandbox_by_cgroup(struct sandboxes *all, uint64_t cgroup_id)
{
	if (!all->last_found || all->last_found->cgroup_id != cgroup_id)
		all->last_found = table_get(&all->by_cgroup_id, KEY(cgroup_id));
	return all->last_found;
}

struct sandbox *sandbox_around(const struct sandboxes *all, const char *cgroup)
{
	for (const char *end = cgroup; *end;) {
		struct sandbox *sandbox;

		end = strchrnul(end + 1, '/');
		sandbox = table_get(&all->by_path, cgroup, end - cgroup);
		if (sandbox)
			return sandbox;
	}
	return NULL;
}

static size_t matches_count(const struct sandboxes *all, const char *word, bool by_name,
			    struct sandbox **out)
{
	size_t count = 0;

	TABLE_EACH(entry, &all->by_id) {
		struct sandbox *sandbox = entry->value;
		const char *container = sandbox->info->container.id;
		bool has_id = strlen(word) >= ID_PREFIX_MIN &&
			      (skip_prefix(sandbox->info->id, word) ||
			       (container && skip_prefix(container, word)));

		if (by_name ? streq(sandbox->info->name, word) : has_id) {
			*out = sandbox;
			count++;
		}
	}
	return count;
}

int sandbox_find(const struct sandboxes *all, const char *word, struct sandbox **out,
		 struct error *err)
{
	struct sandbox *found = sandbox_by_id(all, word);
	size_t count = found != NULL;

	if (!word)
		return error_set(err, -EINVAL, "the request names no sandbox");
	if (!count)
		count = matches_count(all, word, true, &found);
	if (!count)
		count = matches_count(all, word, false, &found);
	if (!count)
		return error_set(err, -ENOENT,
				 "no live sandbox is called \"%s\"; see \"cgwarden ps\"", word);
	if (count > 1)
		return error_set(err, -EINVAL, "%zu sandboxes are called \"%s\"; give its id",
				 count, word);
	*out = found;
	return 0;
}

void sandbox_notify(const struct sandbox *sandbox, const struct notice *notice)
{
	sandbox->all->notify(sandbox->all->notify_context, sandbox, notice);
}
