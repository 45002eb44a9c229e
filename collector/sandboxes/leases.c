#include "collector/sandboxes/leases.h"

#include "collector/sandboxes/enforce.h"
#include "collector/sandboxes/snapshots.h"
#include "rules/engine/unasked.h"

#define BURST_GAP NS_PER_SEC /* two asks that are closer than this belong to a burst */
/* After so long without an ask, the sandbox must ask once more to keep its lease. */
#define WANTED_TIME (2 * NS_PER_SEC)
/* To make a filter takes about as long as this many asks, so the keeper gets one after them. */
#define ASKS_FOR_FILTER 128
#define PROGRAMS_MAX 512 /* that are remembered of one sandbox */

enum program_state {
	PROGRAM_SEEN = 1, /* to examine a program costs more than one ask, so it must come again */
	PROGRAM_PLAIN,
	PROGRAM_ASKED,
};

struct sandbox_lease {
	int64_t last_ask; /* on the lease's clock */
	size_t burst_asks;
	bool is_prepared; /* the next two were read before the ring was */
	uint64_t epoch;
	uint32_t execs_traced;
	struct table programs; /* enum program_state, by the kernel's digest */
	struct buf plain; /* what the engine knows of the plain ones */
};

static const struct account *account_of(const struct sandbox *sandbox)
{
	return engine_account(sandbox->all->engine, sandbox->info->id);
}

struct path_filter *leases_make_filter(const struct sandbox *sandbox)
{
	const struct account *account = account_of(sandbox);
	struct path_filter *filter = account ? xalloc(sizeof(*filter)) : NULL;

	if (filter)
		unasked_path_filter(account, filter);
	return filter;
}

void leases_forget(struct sandbox *sandbox)
{
	struct sandbox_lease *state = MOVE(sandbox->lease_state);

	lease_revoke(MOVE(sandbox->lease));
	if (!state)
		return;
	table_remove(&sandbox->all->leased, KEY(sandbox->cgroup_id));
	table_free(&state->programs, NULL);
	buf_free(&state->plain);
	free(state);
}

void leases_reset(struct sandbox *sandbox)
{
	leases_forget(sandbox);
	sandbox->lease = tracer_lease(sandbox->all->tracer, sandbox->cgroup_id, NULL);
	if (sandbox->lease)
		sandbox->lease->programs = sandbox->lease->quiet_exits = 0;
}

static void program_note(struct sandbox *sandbox, const struct traced *call)
{
	static uint32_t last_serial;
	struct sandbox_lease *state = sandbox->lease_state;
	struct tracer *tracer = sandbox->all->tracer;
	uintptr_t known = (uintptr_t)table_get(&state->programs, KEY(call->program));
	bool is_new = known == PROGRAM_SEEN;

	if (!known) {
		if (state->programs.count == PROGRAMS_MAX)
			table_remove(&state->programs, state->programs.oldest->key,
				     sizeof(call->program));
		known = PROGRAM_SEEN;
	} else if (is_new) {
		bool plain =
			unasked_admit_program(account_of(sandbox), &call->event,
					      tracer_filter(tracer, sandbox->lease), &state->plain);

		known = plain ? PROGRAM_PLAIN : PROGRAM_ASKED;
	}
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the table keeps a number */
	table_put(&state->programs, KEY(call->program), (void *)known);
	if (known != PROGRAM_PLAIN)
		return;
	if (!sandbox->lease->programs)
		sandbox->lease->programs = ++last_serial;
	/* The new program may feed other correlations, so the room for execs is not known yet. */
	if (is_new)
		lease_revoke(sandbox->lease);
	tracer_pass_program(tracer, sandbox->lease, call->program);
}

void leases_note_allowed(struct sandbox *sandbox, const struct traced *call)
{
	struct lease *lease = sandbox->lease;
	struct sandbox_lease *state = sandbox->lease_state;
	int64_t now = clock_boot_ns();

	if (!lease || sandbox->gates_kept || !account_of(sandbox) ||
	    !(call->program || call->event.file.path))
		return;
	if (!state) {
		state = sandbox->lease_state = xalloc(sizeof(*state));
		lease->quiet_exits = unasked_exits_are_quiet(account_of(sandbox));
	}

	bool in_burst = now - state->last_ask < BURST_GAP;

	state->last_ask = now;
	if (!lease->filter && in_burst && ++state->burst_asks == ASKS_FOR_FILTER) {
		AUTO(free) struct path_filter *filter = leases_make_filter(sandbox);

		tracer_set_filter(sandbox->all->tracer, lease, filter);
	}
	if (!lease->filter)
		return;
	if (call->program)
		program_note(sandbox, call);
	if (in_burst)
		table_put(&sandbox->all->leased, KEY(sandbox->cgroup_id), sandbox);
}

void leases_withhold(struct sandboxes *all, bool withheld)
{
	all->leases_withheld = withheld;
	TABLE_EACH(entry, &all->leased)
		lease_revoke(((struct sandbox *)entry->value)->lease);
}

void leases_prepare(struct sandboxes *all)
{
	TABLE_EACH(entry, &all->leased) {
		const struct sandbox *sandbox = entry->value;
		struct sandbox_lease *state = sandbox->lease_state;

		state->epoch = __atomic_load_n(&sandbox->lease->epoch, __ATOMIC_SEQ_CST);
		state->execs_traced =
			__atomic_load_n(&sandbox->lease->execs_traced, __ATOMIC_SEQ_CST);
		state->is_prepared = true;
	}
}

static void lease_renew(struct sandbox *sandbox, int64_t now)
{
	const struct sandbox_lease *state = sandbox->lease_state;
	const struct account *account = account_of(sandbox);
	struct lease *lease = sandbox->lease;

	if (!account || sandbox->all->leases_withheld || sandbox->state == STATE_KILLED ||
	    sandbox_is_stopped(sandbox) || !unasked_allows_lease(account)) {
		lease_revoke(lease);
		return;
	}
	int64_t room = unasked_exec_room(account, &state->plain);

	lease->execs_allowed = state->execs_traced + (uint32_t)MIN(room, INT32_MAX / 2);
	lease->deleter = snapshots_covered_deleter(sandbox, LEASE_TIME);
	__atomic_store_n(&lease->granted, state->epoch, __ATOMIC_RELEASE);
	__atomic_store_n(&lease->until, now + LEASE_TIME, __ATOMIC_RELEASE);
}

void leases_renew(struct sandboxes *all)
{
	int64_t now = all->leased.count ? clock_boot_ns() : 0;

	TABLE_EACH(entry, &all->leased) {
		struct sandbox *sandbox = entry->value;
		struct sandbox_lease *state = sandbox->lease_state;
		const struct lease *lease = sandbox->lease;

		if (now - state->last_ask > WANTED_TIME) {
			state->is_prepared = false;
			table_remove(&all->leased, KEY(sandbox->cgroup_id));
		} else if (state->is_prepared && (lease->granted != state->epoch ||
						  lease->until - now < LEASE_TIME / 2)) {
			lease_renew(sandbox, now);
		}
	}
}
