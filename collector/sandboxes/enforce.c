#include "collector/sandboxes/enforce.h"

#include "collector/sandboxes/witness.h"
#include "common/linux/cgroup.h"
#include "sandbox-hooks/freezer.h"

bool sandbox_awaits_journal(const struct sandbox *sandbox)
{
	const struct recorder *recorder = sandbox->all->recorder;

	return sandbox->thaw_seq > recorder->durable ||
	       (recorder->failing && sandbox->traits.enforcing);
}

bool sandbox_is_stopped(const struct sandbox *sandbox)
{
	return sandbox->state == STATE_PAUSED || sandbox->state == STATE_SUSPENDED ||
	       sandbox->saving || sandbox_awaits_journal(sandbox);
}

static void throttle_enforce(struct sandbox *sandbox)
{
	int permille = sandbox->state == STATE_THROTTLED ? sandbox->traits.throttle_permille : 0;

	if (permille == sandbox->throttle_permille)
		return;
	sandbox->throttle_permille = permille;
	sandbox->throttled_by_freezer = permille && !throttle_limit(sandbox->cgroup_fd, permille);
	sandbox->in_off_phase = false;
	sandbox->all->any_throttled_by_freezer |= sandbox->throttled_by_freezer;
	if (!permille)
		throttle_unlimit(sandbox->cgroup_fd);
}

static int freeze(struct sandbox *sandbox)
{
	/* A freeze that is there already, as after "docker pause", stays when ours ends. */
	sandbox->ours_to_thaw = cgroup_read(sandbox->cgroup_fd, "cgroup.freeze", NULL) != 1;
	if (!sandbox->ours_to_thaw)
		return 0;
	witness_set_frozen(sandbox, true);
	return freezer_set(sandbox->cgroup_fd, true);
}

static int thaw(struct sandbox *sandbox)
{
	int ret = sandbox->ours_to_thaw ? freezer_set(sandbox->cgroup_fd, false) : 0;

	if (!ret)
		witness_set_frozen(sandbox, false);
	return ret;
}

void sandbox_enforce(struct sandbox *sandbox)
{
	bool frozen;
	int ret;

	if (sandbox->state == STATE_KILLED || sandbox_is_stopped(sandbox))
		lease_revoke(sandbox->lease);
	if (sandbox->cgroup_fd < 0)
		return;
	if (sandbox->state == STATE_KILLED) {
		if (!sandbox->killed)
			sandbox->killed = cgroup_kill(sandbox->cgroup_fd) == 0;
		return;
	}
	throttle_enforce(sandbox);
	frozen = sandbox_is_stopped(sandbox) || sandbox->in_off_phase || sandbox->lagging;
	if (frozen == sandbox->frozen)
		return;
	ret = frozen ? freeze(sandbox) : thaw(sandbox);
	if (!ret)
		sandbox->frozen = frozen;
	else if (ret != -ENOENT && ret != -ENODEV)
		log_line("cannot %s %s, and will try again: %s", frozen ? "freeze" : "thaw",
			 sandbox->cgroup, strerror(-ret));
}

void sandboxes_enforce(struct sandboxes *all)
{
	TABLE_EACH(entry, &all->by_id)
		sandbox_enforce(entry->value);
}

bool sandbox_refreeze(struct sandbox *sandbox)
{
	bool thawed =
		sandbox->frozen && sandbox->cgroup_fd >= 0 && !freezer_is_set(sandbox->cgroup_fd);

	if (thawed) {
		sandbox->frozen = false;
		witness_set_frozen(sandbox, false);
	}
	sandbox_enforce(sandbox);
	if (thawed && sandbox->frozen && sandbox_is_stopped(sandbox))
		recorder_note(sandbox->all->recorder,
			      &(struct event){ .kind = KIND_SANDBOX,
					       .op = OP_REFREEZE,
					       .sandbox = sandbox->info,
					       .state = sandbox->state,
					       .reason = "it was thawed from outside" });
	return sandbox->frozen;
}

int64_t sandboxes_switch_phases(struct sandboxes *all, int64_t now)
{
	int64_t next = 0, change;

	if (!all->any_throttled_by_freezer)
		return 0;
	TABLE_EACH(entry, &all->by_id) {
		struct sandbox *sandbox = entry->value;

		if (!sandbox->throttled_by_freezer)
			continue;
		sandbox->in_off_phase =
			throttle_phase_off(sandbox->throttle_permille, now, &change);
		sandbox_enforce(sandbox);
		next = next ? MIN(next, change) : change;
	}
	all->any_throttled_by_freezer = next;
	return next;
}
