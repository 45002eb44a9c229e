/*
 * Seeded random rules and histories: what passes under a lease would have passed the engine.
 *
 * One engine scores every call at its gate, and says what is right. Another lags behind as the
 * collector does, and grants the lease. The kernel's part is played as bpf-progs/ plays it.
 */
#include "common/base/file.h"
#include "common/base/table.h"
#include "common/record/lease.h"
#include "rules/engine/unasked.h"
#include "sandbox-hooks/keeper/lease_view.h"
#include "tests/unit/engine_trial.h"

#define ROUNDS 1000
#define STEPS 150
#define SIXTEEN "0123456789abcdef"
#define PICK(seed, items) (items)[unit_random(seed, ARRAY_SIZE(items))]

static const char *const programs[] = { "cat", "sed", "tool", "sh", "env", "rm", "python3" };
static const char *const words[] = { "-n",   "-rf",    "--force", "key.pem", "/work/a",	   "-c",
				     "tool", "a-pool", "x y",	  "POOL",    "--token=abc" };
static const char *const files[] = { "/work/a",
				     "/work/key.pem",
				     "/etc/hosts",
				     "/tmp/b",
				     "/bin/tool",
				     "/lib/libc.so",
				     "/work/" SIXTEEN SIXTEEN SIXTEEN SIXTEEN };

static const char *const exec_items[] = {
	"Program: tool",
	"Program: [cat, rm]",
	"Image|endswith: /sed",
	"Arguments|contains: pool",
	"Arguments|re: 'key[.](pem|der)'",
	"CommandLine|contains: 'cat --force'",
	"CommandLine|endswith: '-n'",
	"Argv: key.pem",
	"Operands|startswith: /work",
	"Options: [-r, --force]",
	"Effect: deletes-folders",
	"ShellCommand|contains: tool",
	"RunsInput: true",
	"CreatedBySandbox: true",
	"Risk|gte: 10",
	"ProgramFile|exists: true",
};
static const char *const file_items[] = {
	"TargetFilename|endswith: .pem",
	"TargetFilename|startswith: /etc/",
	"TargetFilename: /bin/tool",
	"InWorkspace: false",
	"CreatedBySandbox: true",
	"Program: cat",
	"Change: mknod",
	"TargetFilename|re: '[^/]{64,}$'",
	"Change: [chmod, truncate]",
	"Mode|startswith: '4'",
};
static const char *const exit_items[] = { "ExitCode|gt: 0", "ExitCode: 1", "Program: sed" };
static const char *const outcomes[] = { "action: pause", "action: deny", "score: 60", "score: 0",
					"action: suspend" };

/* A kind below 4 is an exec, 7 an exit, and the others calls on files. */
static void rule_add(struct buf *text, uint64_t *seed, int number, uint64_t kind)
{
	static const char *const categories[] = { "file_access", "file_event", "file_delete",
						  "file_change" };
	static const char *const conditions[] = { "a", "a and b", "a and b", "a or b",
						  "a and not b" };
	const char *category = kind < 4 ? "process_creation" : PICK(seed, categories);

	buf_printf(text, "---\n{title: t, name: r%d, logsource: {category: %s}, detection: {",
		   number, kind == 7 ? "process_termination" : category);
	for (const char *name = "ab"; *name; name++) {
		const char *item = kind < 4 ? PICK(seed, exec_items) : PICK(seed, file_items);

		buf_printf(text, "%c: {%s}, ", *name, kind == 7 ? PICK(seed, exit_items) : item);
	}
	buf_printf(text, "condition: %s}, ", PICK(seed, conditions));
	buf_printf(text, "cgwarden: {%s}}\n", PICK(seed, outcomes));
}

/* Three rules, of which a correlation often takes two. */
static void rules_add(struct buf *text, uint64_t *seed)
{
	static const char *const correlations[] = {
		"type: event_count, rules: [r0], condition: {gte: 12}",
		"type: event_count, rules: [r0, r1], group-by: [Image], condition: {gt: 6}",
		"type: temporal_ordered, rules: [r0, r1]",
		"type: temporal_ordered, rules: [r0, r1]",
		"type: temporal, rules: [r0, r1]",
		"type: value_count, rules: [r0], condition: {field: CommandLine, gte: 5}",
	};

	buf_add_str(text,
		    "{tools: {env: {runs: {after: 0}}}, effects: {deletes-folders: [rm -r]}}\n");
	rule_add(text, seed, 0, unit_random(seed, 8));
	rule_add(text, seed, 1, unit_random(seed, 5));
	rule_add(text, seed, 2, unit_random(seed, 2) ? 7 : unit_random(seed, 8));
	if (unit_random(seed, 4))
		buf_printf(
			text,
			"---\n{title: c, cgwarden: {action: pause}, correlation: {%s, timespan: 20s}}\n",
			PICK(seed, correlations));
}

static const char *random_call(struct arena *arena, uint64_t *seed)
{
	static const char *const shapes[] = {
		"'open','file':{'access':'read',",
		"'open','file':{'access':'read',",
		"'open','file':{'access':'write',",
		"'open','file':{'access':'write','names':['/etc/other.pem'],",
		"'change','file':{'change':'mknod','mode':'0600',",
		"'change','file':{'change':'chmod','mode':'0644',",
		"'change','file':{'change':'chmod','mode':'4755',",
		"'delete','file':{",
		"'delete','file':{"
	};
	/* Most execs are of the first few, so that those come again. */
	const char *program = programs[unit_random(seed, unit_random(seed, 3) ? 3 : 7)];
	uint64_t kind = unit_random(seed, 10);
	AUTO(buf_free) struct buf call = { 0 };

	buf_printf(&call, "'process':{'pid':7,'cwd':'/work','exe':'/bin/%s','argv':['%s'", program,
		   program);
	for (uint64_t left = unit_random(seed, 3); left; left--)
		buf_printf(&call, ",'%s'", PICK(seed, words));
	if (kind < 6) {
		buf_add_str(&call, "]},'kind':'exec'");
	} else if (kind == 6) {
		buf_printf(&call, "],'exit_code':%d},'kind':'exit'", !unit_random(seed, 4));
	} else {
		buf_printf(&call, "]},'kind':%s", PICK(seed, shapes));
		buf_printf(&call, "'path':'%s'}", PICK(seed, files));
	}
	return arena_strdup(arena, call.data);
}

struct host {
	struct trial *collector;
	struct path_filter filter;
	struct lease lease;
	struct buf ring; /* a strlist of records that have not been scored */
	struct buf plain, passing; /* the second is a strlist of programs */
};

static const struct account *account_of(const struct host *host)
{
	return engine_account(host->collector->engine, TRIAL_SANDBOX);
}

static void ring_score(struct host *host)
{
	STRLIST_EACH(record, strlist_of(&host->ring))
		trial_feed(host->collector, "%s", record);
	buf_truncate(&host->ring, 0);
}

static void lease_renew(struct host *host)
{
	bool running = trial_view(host->collector).state <= STATE_THROTTLED;
	int64_t room = unasked_exec_room(account_of(host), &host->plain);

	host->lease.granted = host->lease.epoch;
	host->lease.execs_allowed = host->lease.execs_passed + MIN(room, 1000);
	host->lease.until = running && unasked_allows_lease(account_of(host)) ? INT64_MAX : 0;
}

static bool exec_passes(struct host *host, const struct process *process)
{
	struct lease *lease = &host->lease;

	if (!lease->until || lease->epoch != lease->granted ||
	    lease->execs_passed == lease->execs_allowed ||
	    !strlist_has(strlist_of(&host->passing), process->exe) ||
	    path_filter_find(&host->filter, process->argv.data, process->argv.len) &
		    FILTER_ARGUMENTS)
		return false;
	lease->execs_passed++;
	return true;
}

/* What a call that was not asked about adds to the epoch. */
static uint64_t news_of(const struct host *host, const struct event *call)
{
	if (call->kind == KIND_EXIT)
		return call->process->exit_code.value || !unasked_exits_are_quiet(account_of(host));
	if (call->kind == KIND_EXEC)
		return 0;
	if (path_filter_run_call(&host->filter, call) & filter_bit_of_call(FILTER_NOTICES, call))
		return 1;
	return event_classes(call) & 1U << CLASS_WRITE ? 1ULL << 32 : 0;
}

static void collector_ask(struct host *host, const char *record)
{
	struct event *call;

	ring_score(host);
	call = trial_event(host->collector, "%s", record);
	if (trial_decide(host->collector, call) < ACTION_PAUSE && call->kind == KIND_EXEC &&
	    unasked_admit_program(account_of(host), call, &host->filter, &host->plain))
		strlist_add(&host->passing, call->process->exe);
	lease_renew(host);
	if (event_classes(call) & 1U << CLASS_WRITE)
		host->lease.epoch += 1ULL << 32;
}

START_TEST(a_lease_passes_nothing_that_the_engine_would_stop_or_notice)
{
	static const char *const profiles[] = {
		"{}",
		"{}",
		"{}",
		"{allow: {write: [/work/**], otherwise: alert}}",
		"{limits: [{exec: 30, per: 1m}]}",
		"{limits: [{write: 5, per: 1m}]}",
	};
	int execs_passed = 0, files_passed = 0, found = 0;
	uint64_t seed = 11;

	for (int round = 0; round < ROUNDS; round++) {
		AUTO(buf_free) struct buf rules = { 0 };
		const char *profile = PICK(&seed, profiles);

		rules_add(&rules, &seed);

		AUTO(trial_free) struct trial *right = trial_new(rules.data, profile);
		AUTO(free) struct host *host = xalloc(sizeof(*host));

		host->collector = trial_new(rules.data, profile);
		unasked_path_filter(account_of(host), &host->filter);
		for (int step = 0; step < STEPS; step++) {
			const char *members = random_call(&right->arena, &seed);
			struct event *call = trial_event(right, "%s", members);
			/* As at the seccomp gate under production, reads are only traced. */
			bool gated = call->kind != KIND_EXIT && call->file.access != ACCESS_READ;
			bool passes =
				gated && (call->kind == KIND_EXEC ?
						  exec_passes(host, call->process) :
						  lease_passes(&host->lease, &host->filter, call));
			bool was_stopped = trial_view(right).state > STATE_THROTTLED;
			const char *done = arena_printf(&right->arena, "%s,'result':'ok'", members);
			const char *asked = arena_printf(&right->arena, "%s,'gate':'lsm'", members);

			/* The gate would have held it, and the history ends there. */
			if (was_stopped && gated && !passes)
				break;
			trial_feed(right, "%s", gated ? asked : done);
			found += right->event.finding_count > 0;
			if (passes && (was_stopped || right->event.finding_count))
				ck_abort_msg("%s passed, with \"%s\", in round %d under %s\n%s",
					     members, trial_findings(right), round, profile,
					     rules.data);
			execs_passed += passes && call->kind == KIND_EXEC;
			files_passed += passes && call->kind != KIND_EXEC;
			if (gated && !passes) {
				collector_ask(host, asked);
				continue;
			}
			strlist_add(&host->ring, done);
			host->lease.epoch += news_of(host, call);
			if (!unit_random(&seed, 6)) {
				ring_score(host);
				lease_renew(host);
			}
		}
		trial_free(host->collector);
		buf_free(&host->ring);
		buf_free(&host->plain);
		buf_free(&host->passing);
	}
	ck_assert_msg(execs_passed > 1000 && files_passed > 1000 && found > 1000, "%d, %d, %d",
		      execs_passed, files_passed, found);
}
END_TEST

static bool is_plain(struct trial *trial, const struct path_filter *filter, const char *program)
{
	AUTO(buf_free) struct buf plain = { 0 };

	return unasked_admit_program(
		engine_account(trial->engine, TRIAL_SANDBOX),
		trial_event(trial, "'kind':'exec','process':{'exe':'/usr/bin/%s','argv':['%s']}",
			    program, program),
		filter, &plain);
}

START_TEST(the_default_pack_leaves_everyday_programs_and_files_to_a_lease)
{
	static const char *const plain[] = { "true", "cat", "sed", "grep", "mkdir", "expr", "as" };
	static const char *const asked[] = { "bash", "python3", "env",	  "rm",
					     "git",  "curl",	"busybox" };
	static const char *const quiet[] = { "/etc/ld.so.cache", "/usr/lib/locale/C.utf8/LC_CTYPE",
					     "/usr/lib/x86_64-linux-gnu/libc.so.6", "/work/a.c" };
	AUTO(free) struct path_filter *filter = xalloc(sizeof(*filter));
	AUTO(buf_free) struct buf rules = { 0 };

	for (const struct embedded *file = embedded_files; file->name; file++)
		if (skip_prefix(file->name, "rules/default/") ||
		    skip_prefix(file->name, "rules/tools/"))
			buf_printf(&rules, "---\n%s", file->data);

	AUTO(trial_free) struct trial *trial = trial_new(rules.data, "{extends: production}");

	unasked_path_filter(engine_account(trial->engine, TRIAL_SANDBOX), filter);
	ck_assert(unasked_exits_are_quiet(engine_account(trial->engine, TRIAL_SANDBOX)));
	for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
		ck_assert_msg(is_plain(trial, filter, plain[i]), "%s", plain[i]);
	for (size_t i = 0; i < ARRAY_SIZE(asked); i++)
		ck_assert_msg(!is_plain(trial, filter, asked[i]), "%s", asked[i]);
	for (size_t i = 0; i < ARRAY_SIZE(quiet); i++)
		ck_assert_msg(!(path_filter_run(filter, quiet[i]) &
				FILTER_BIT(FILTER_NOTICES, FILE_READ)),
			      "%s", quiet[i]);
	ck_assert(path_filter_run(filter, "/home/a//.ssh/x") &
		  FILTER_BIT(FILTER_NOTICES, FILE_READ));
	ck_assert(path_filter_find(filter, STR_KEY("stratum+tcp://x")) & FILTER_ARGUMENTS);
	ck_assert(!(path_filter_find(filter, STR_KEY("-n s/a/b/ notes.txt")) & FILTER_ARGUMENTS));
}
END_TEST

START_TEST(the_keeper_asks_about_what_has_other_names_or_outlives_its_lease)
{
	AUTO(trial_free) struct trial *trial = trial_new(EXEC_RULE("ask", "action: pause"), "{}");
	AUTO(free) struct path_filter *filter = xalloc(sizeof(*filter));
	struct event call = { .kind = KIND_DELETE, .file.path = "/dotfiles/bash/rc" };
	struct lease lease = { .until = clock_boot_ns() + 3600 * NS_PER_SEC };

	unasked_path_filter(engine_account(trial->engine, TRIAL_SANDBOX), filter);
	ck_assert(lease_passes(&lease, filter, &call));
	lease_add_link(&lease, "/dotfiles/bash");
	ck_assert(!lease_passes(&lease, filter, &call));
	call.file.path = "/dotfiles/bash.old";
	ck_assert(lease_passes(&lease, filter, &call));
	lease.until = clock_boot_ns();
	ck_assert(!lease_passes(&lease, filter, &call));
}
END_TEST

static uint32_t map_taken(int layout)
{
	AUTO(free) char *text = xprintf("{\"lease_layout\": %d, \"lease_map\": 7}", layout);
	AUTO(cJSON_Delete) cJSON *reply = cJSON_Parse(text);
	struct lease_view view;

	lease_view_open(&view, reply);
	return view.place.map;
}

START_TEST(a_keeper_takes_no_lease_of_another_layout)
{
	ck_assert_uint_eq(map_taken(LEASE_LAYOUT), 7);
	ck_assert_uint_eq(map_taken(LEASE_LAYOUT + 1), 0);
}
END_TEST

static unsigned int bits_under(const char *rules, const char *path)
{
	AUTO(trial_free) struct trial *trial = trial_new(rules, "{}");
	AUTO(free) struct path_filter *filter = xalloc(sizeof(*filter));

	unasked_path_filter(engine_account(trial->engine, TRIAL_SANDBOX), filter);
	return path_filter_run(filter, path);
}

START_TEST(rules_without_a_text_to_look_for_leave_other_calls_to_a_lease)
{
	static const char long_names[] =
		"{title: t, logsource: {category: file_event}, detection: {"
		"a: {TargetFilename|re: '[^/]{64,}$'}, b: {TargetFilename|startswith: /sys/}, "
		"condition: a and not b}}";
	static const char nodes[] =
		"{title: t, logsource: {product: linux, service: auditd}, "
		"detection: {a: {type: SYSCALL, SYSCALL: mknod}, condition: a}}";

	ck_assert_uint_eq(bits_under(long_names, "/work/" SIXTEEN), 0);
	ck_assert(bits_under(long_names, SIXTEEN SIXTEEN SIXTEEN SIXTEEN) &
		  FILTER_BIT(FILTER_NOTICES, FILE_WRITE));
	ck_assert_uint_eq(bits_under(nodes, "/work/a"),
			  FILTER_BIT(FILTER_NOTICES, FILE_SPECIAL_CHANGE));
}
END_TEST

START_TEST(a_read_that_begins_a_correlation_ends_a_lease)
{
	static const char rules[] =
		"{title: t, name: a, logsource: {category: file_access}, "
		"detection: {a: {TargetFilename: /etc/hosts}, condition: a}}\n---\n"
		"{title: t, name: b, logsource: {category: process_creation}, "
		"detection: {a: {Program: cat}, condition: a}}\n---\n"
		"{title: c, correlation: {type: temporal_ordered, rules: [a, b], timespan: 20s}}";

	ck_assert(bits_under(rules, "/etc/hosts") & FILTER_BIT(FILTER_NOTICES, FILE_READ));
	ck_assert_uint_eq(bits_under(rules, "/work/a"), 0);
}
END_TEST

UNIT_SUITE(leases, rules_without_a_text_to_look_for_leave_other_calls_to_a_lease,
	   a_read_that_begins_a_correlation_ends_a_lease, a_keeper_takes_no_lease_of_another_layout,
	   a_lease_passes_nothing_that_the_engine_would_stop_or_notice,
	   the_default_pack_leaves_everyday_programs_and_files_to_a_lease,
	   the_keeper_asks_about_what_has_other_names_or_outlives_its_lease);
