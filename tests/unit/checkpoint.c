/* Seeded random histories: a checkpoint at any point changes no decision. */
#include "rules/engine/created.h"
#include "rules/engine/unasked.h"
#include "tests/unit/engine_trial.h"

#define STEPS 600
#define PICK(seed, items) (items)[unit_random(seed, ARRAY_SIZE(items))]

/* clang-format off */
#define COMMON_RULES \
	EXEC_RULE("ask", "action: pause, score: 20") \
	EXEC_RULE("no", "action: deny, score: 5") \
	EXEC_RULE("odd", "score: 35") \
	EXEC_RULE("slow", "action: throttle, score: 10") \
	RULE("own", "file_delete", "CreatedBySandbox: true", "score: 25") \
	RULE("secret", "file_access", "TargetFilename|endswith: /1", "score: 0") \
	RULE("out", "network_connection", "DestinationPort: 443", "score: 0") \
	"---\n{title: Leak, name: leak, cgwarden: {action: pause, score: 30}, correlation:" \
	" {type: temporal_ordered, rules: [secret, out], timespan: 20s}}\n"
/* clang-format on */

static const char *const rule_sets[] = {
	COMMON_RULES,
	COMMON_RULES RULE("etc", "file_event", "TargetFilename|startswith: /etc/", "action: pause")
		RULE("moved", "file_rename", "SourceFilename|startswith: /work/2", "action: deny"),
};
static const char *const profiles[] = {
	"{half_life: 30s, approval_timeout: 8s, limits: [{exec: 4, per: 10s}, {tasks: 5}]}",
	"{half_life: 1m, suspend_timeout: 9s, allow: {write: [$WORKSPACE/**, /tmp/1], egress: []}}",
	"{sensitivity: 2, limits: [{write: 3, per: 20s, action: deny}, {exec: 9, per: 10s}]}",
};
static const char *const sandboxes[] = { "box", "second" };

static const char *random_path(struct trial *trial, uint64_t *seed)
{
	static const char *const folders[] = { "/etc", "/tmp", "/work", "/work/2" };

	return arena_printf(&trial->arena, "%s/%d", PICK(seed, folders), (int)unit_random(seed, 3));
}

static const char *random_file_call(struct trial *trial, uint64_t *seed)
{
	static const char *const shapes[] = { "'open','file':{'access':'write'",
					      "'open','file':{'access':'read'",
					      "'delete','file':{'directory':false", NULL };
	const char *shape = PICK(seed, shapes), *path = random_path(trial, seed);

	if (!shape)
		shape = arena_printf(&trial->arena, "'rename','file':{'from':'%s'",
				     random_path(trial, seed));
	return arena_printf(&trial->arena, "'kind':%s,'path':'%s'}", shape, path);
}

static const char *random_call(struct trial *trial, uint64_t *seed)
{
	static const char *const programs[] = { "ask", "no", "odd", "slow", "ls" };
	static const char *const ways[] = { "'gate':'seccomp'", "'gate':'lsm'", "'result':'ok'",
					    "'result':'EIO'" };
	const char *way = PICK(seed, ways), *program = PICK(seed, programs);
	int number = (int)unit_random(seed, 3);

	switch (unit_random(seed, 6)) {
	case 0:
	case 1:
		return arena_printf(
			&trial->arena,
			"'kind':'exec',%s,'process':{'pid':1,'exe':'/bin/%s','argv':['x','%d']}",
			way, program, number);
	case 2:
		return arena_printf(&trial->arena,
				    "'kind':'connect',%s,'net':{'ip':'10.0.0.%d','port':443}", way,
				    number);
	case 3:
		return arena_printf(&trial->arena,
				    number ? "'kind':'exit','process':{'pid':1,'signal':%d}" :
					     "'kind':'usage','usage':{'tasks':%d}",
				    (int)unit_random(seed, 9));
	default:
		return arena_printf(&trial->arena, "%s,%s", way, random_file_call(trial, seed));
	}
}

static const char *random_command(struct trial *trial, uint64_t *seed, const char *sandbox)
{
	static const char *const answers[] = {
		"'approve'",
		"'approve'",
		"'deny'",
		"'approve','scope':'dir','duration':'40s'",
		"'approve','scope':'rule','duration':'15s'",
		"'approve','duration':'1m'",
	};
	static const char *const commands[] = { "resume",  "resume", "resume",
						"suspend", "set",    "start" };
	const struct request_view *request = engine_request(trial->engine, sandbox, 0);

	if (request && unit_random(seed, 4))
		return arena_printf(&trial->arena, "'kind':'approval','request':'%s','op':%s",
				    request->event->id, PICK(seed, answers));
	if (unit_random(seed, 2))
		return arena_printf(&trial->arena,
				    "'kind':'approval','op':'proceed','request':'%d'",
				    (int)(trial->seq - (int64_t)unit_random(seed, 6)));
	return arena_printf(&trial->arena, "'kind':'sandbox','op':'%s'",
			    unit_random(seed, 20) ? PICK(seed, commands) : "end");
}

static struct event *random_event(struct trial *trial, uint64_t *seed)
{
	const char *sandbox = PICK(seed, sandboxes), *members;
	AUTO(buf_free) struct buf policy = { 0 };
	struct event due = { 0 }, *event;

	trial->now += (int64_t)unit_random(seed, 1500) * NS_PER_MS + 1;
	engine_next_timer(trial->engine, trial->now, &due);
	if (due.kind)
		return event_copy(&trial->arena, &due);
	if (!unit_random(seed, 60)) {
		const char *rules = PICK(seed, rule_sets);

		trial_policy(&policy, rules, PICK(seed, profiles));
		return event_copy(&trial->arena, &(struct event){ .kind = KIND_CONFIG,
								  .op = OP_RELOAD,
								  .payload = policy.data });
	}
	members = unit_random(seed, 3) ? random_call(trial, seed) :
					 random_command(trial, seed, sandbox);
	event = trial_event(trial, "%s,'sandbox':{'id':'%s','profile':'test','workspace':'/work'}",
			    members, sandbox);
	event->thread = event->gate ? 1 + (int64_t)unit_random(seed, 2) : 0;
	return event;
}

/* Everything that the collector would learn from the engine about this event. */
static const char *outcome(struct trial *trial, struct engine *engine, const struct event *given)
{
	AUTO(buf_free) struct buf text = { 0 };
	struct event event = *given;
	struct decision decision;

	if (!event.gate || !engine_recall(engine, &event, &decision))
		engine_decide(engine, &event, &decision);
	event_to_json(&text, &event);
	return arena_printf(&trial->arena, "%s verdict=%d state=%s %s %s", text.data,
			    decision.verdict, state_names[decision.state],
			    decision.request ? decision.request->event->id : "",
			    decision.why ? decision.why : "");
}

/* A new engine from a checkpoint of this one: of all sandboxes, or of one. */
static struct engine *engine_restored(const struct engine *engine, const char *only)
{
	AUTO(buf_free) struct buf whole = { 0 };
	AUTO(buf_free) struct buf part = { 0 };
	struct engine *restored = engine_new();
	const struct buf *chosen = only ? &part : &whole;
	struct error err;

	engine_save(engine, &whole);
	if (only) {
		ck_assert_int_eq(engine_reduce(whole.data, whole.len, only, &part, &err), 0);
		ck_assert_ptr_null(memmem(part.data, part.len, "second", 6));
	}
	ck_assert_msg(!engine_load(restored, chosen->data, chosen->len, &err), "%s", err.text);
	return restored;
}

static void engine_restart(struct engine **engine, const char *only)
{
	struct engine *restored = engine_restored(*engine, only);

	engine_free(*engine);
	*engine = restored;
}

static void history_compare(uint64_t seed, struct buf *seen)
{
	AUTO(trial_free)
	struct trial *trial = trial_new(rule_sets[0], profiles[seed % ARRAY_SIZE(profiles)]);
	AUTO(engine_free) struct engine *restarted = engine_restored(trial->engine, NULL);
	AUTO(engine_free) struct engine *alone = engine_restored(trial->engine, TRIAL_SANDBOX);

	for (int step = 0; step < STEPS; step++) {
		const struct event *event = random_event(trial, &seed);
		const char *expected = outcome(trial, trial->engine, event);

		buf_add_str(seen, expected);
		ck_assert_str_eq(outcome(trial, restarted, event), expected);
		ck_assert_int_eq(engine_next_timer(restarted, 0, NULL),
				 engine_next_timer(trial->engine, 0, NULL));
		if (!event->sandbox || streq(event->sandbox->id, TRIAL_SANDBOX))
			ck_assert_str_eq(outcome(trial, alone, event), expected);
		if (!unit_random(&seed, 8))
			engine_restart(&restarted, NULL);
		if (!unit_random(&seed, 100)) {
			engine_free(alone);
			alone = engine_restored(trial->engine, TRIAL_SANDBOX);
		}
	}
}

START_TEST(a_checkpoint_at_any_point_changes_nothing)
{
	static const char *const reached[] = {
		"\"leak\"",	   "\"own\"",	  "refused-before", "risk-pause",
		"risk-suspend",	   "limit-exec",  "limit-tasks",    "allow-write",
		"nobody answered", "has decayed", "state=killed",
	};
	AUTO(buf_free) struct buf seen = { 0 };

	for (uint64_t seed = 1; seed <= 12; seed++)
		history_compare(seed, &seen);
	for (size_t i = 0; i < ARRAY_SIZE(reached); i++)
		ck_assert_msg(strstr(seen.data, reached[i]), "no history reached %s", reached[i]);
}
END_TEST

START_TEST(a_damaged_checkpoint_is_refused_or_harmless)
{
	AUTO(trial_free) struct trial *trial = trial_new(rule_sets[1], profiles[0]);
	AUTO(buf_free) struct buf checkpoint = { 0 };
	uint64_t seed = 5;
	size_t states;
	int refused = 0;

	for (int step = 0; step < 150; step++)
		outcome(trial, trial->engine, random_event(trial, &seed));
	engine_save(trial->engine, &checkpoint);
	states = (size_t)((char *)memmem(checkpoint.data, checkpoint.len, TRIAL_SANDBOX, 4) -
			  checkpoint.data);
	for (size_t len = states; len < checkpoint.len; len += 97)
		ck_assert_int_lt(engine_load(trial->engine, checkpoint.data, len, NULL), 0);
	for (int round = 0; round < 600; round++) {
		char *byte = &checkpoint.data[states + unit_random(&seed, checkpoint.len - states)],
		     was = *byte;

		*byte = (char)unit_random(&seed, 256);
		refused += engine_load(trial->engine, checkpoint.data, checkpoint.len, NULL) < 0;
		*byte = was;
		for (int step = 0; step < 3; step++)
			outcome(trial, trial->engine, random_event(trial, &seed));
	}
	ck_assert_int_gt(refused, 40);
	ck_assert_int_eq(engine_load(trial->engine, "\3", 1, NULL), -EPROTO);
}
END_TEST

START_TEST(the_path_filter_passes_nothing_that_a_profile_would_stop)
{
	AUTO(free) struct path_filter *filter = xalloc(sizeof(*filter));
	int stopped = 0, passed = 0;
	uint64_t seed = 9;

	for (size_t i = 0; i < ARRAY_SIZE(profiles); i++) {
		AUTO(free)
		char *profile =
			xprintf("{thresholds: {pause: off, suspend: off}, %s", profiles[i] + 1);
		AUTO(trial_free) struct trial *trial = trial_new(rule_sets[1], profile);

		unasked_path_filter(engine_account(trial->engine, TRIAL_SANDBOX), filter);
		for (int step = 0; step < 500; step++) {
			struct event *call = trial_event(trial, "'gate':'lsm',%s",
							 random_file_call(trial, &seed));
			bool asked = path_filter_run_call(filter, call) &
				     filter_bit_of_call(FILTER_HOLDS, call);

			passed += !asked;
			if (trial_decide(trial, call) >= ACTION_PAUSE) {
				ck_assert_msg(asked, "%s passed: %s", call->file.path,
					      trial_findings(trial));
				stopped++;
			}
		}
	}
	ck_assert_int_gt(stopped, 200);
	ck_assert_int_gt(passed, 200);
}
END_TEST

START_TEST(created_files_are_bounded_and_the_newest_are_kept)
{
	struct event call = { .kind = KIND_OPEN, .file.access = ACCESS_WRITE };
	AUTO(arena_free) struct arena arena = { 0 };
	const int count = 2 * CREATED_GENERATION + 1000;
	struct created created = { 0 };
	int wrong = 0;

	for (int i = 0; i < count + count / 2; i++) {
		call.kind = i < count ? KIND_OPEN : KIND_DELETE;
		call.file.path = arena_printf(&arena, "/%d", i < count ? i : 2 * (i - count));
		created_follow(&created, &call);
	}
	for (int i = 0; i < count; i++)
		wrong += created_has(&created, arena_printf(&arena, "/%d", i)) !=
			 (i >= CREATED_GENERATION && i % 2);
	ck_assert_int_eq(wrong, 0);
	created_free(&created);
}
END_TEST

START_TEST(new_resolvers_leave_the_detail_of_the_start_alone)
{
	AUTO(trial_free)
	struct trial *trial = trial_new("", "allow: {egress: [], otherwise: deny}");
	AUTO(buf_free) struct buf checkpoint = { 0 };

	trial_feed(trial, "'kind':'sandbox','op':'set','detail':{'resolvers':['10.9.9.9']}");
	trial_feed(trial, "'kind':'sandbox','op':'set'");
	engine_save(trial->engine, &checkpoint);
	ck_assert_int_eq(engine_load(trial->engine, checkpoint.data, checkpoint.len, NULL), 0);
	ck_assert_contains(trial_view(trial).start->detail, "10.0.0.53");
	ck_assert_int_eq(trial_connect(trial, "10.9.9.9", 53, NULL), ACTION_NONE);
	ck_assert_int_eq(trial_connect(trial, "10.0.0.53", 53, NULL), ACTION_DENY);
}
END_TEST

/* Another text of 16 bytes with the same quick hash, as a sandbox could work one out. */
static void collision_make(const char *text, char twin[17])
{
	const uint64_t multiplier = 0x9e3779b97f4a7c15ULL;
	uint64_t start = (0x243f6a8885a308d3ULL ^ 16) * multiplier, words[2], ours, theirs;

	start ^= start >> 29;
	memcpy(words, text, sizeof(words));
	ours = (start ^ words[0]) * multiplier;
	memcpy(&words[0], "/tmp/zzz", sizeof(words[0]));
	theirs = (start ^ words[0]) * multiplier;
	words[1] ^= ours ^ ours >> 29 ^ theirs ^ theirs >> 29;
	memcpy(twin, words, sizeof(words));
	twin[16] = '\0';
	ck_assert(hash_bytes(twin, strlen(twin), 0) == hash_bytes(text, 16, 0));
}

START_TEST(a_colliding_path_passes_for_no_other)
{
	AUTO(trial_free)
	struct trial *trial =
		trial_new(RULE("any", "file_event", "TargetFilename|startswith: /", "score: 10")
				  RULE("foreign", "file_delete", "CreatedBySandbox: false",
				       "action: deny, score: 0"),
			  "half_life: never");
	const char *guarded = "/home/a/.profile";
	struct event *write = trial_event(trial, "'kind':'open','file':{'access':'write'}");
	char twin[17];

	collision_make(guarded, twin);
	write->file.path = twin;
	trial_decide(trial, write);
	ck_assert_int_eq(trial_feed(trial, "'kind':'delete','file':{'path':'%s'}", guarded),
			 ACTION_DENY);
	trial_write(trial, guarded);
	ck_assert_int_eq(trial_view(trial).risk, 20000);
}
END_TEST

UNIT_SUITE(checkpoint, a_colliding_path_passes_for_no_other,
	   new_resolvers_leave_the_detail_of_the_start_alone,
	   a_checkpoint_at_any_point_changes_nothing, a_damaged_checkpoint_is_refused_or_harmless,
	   the_path_filter_passes_nothing_that_a_profile_would_stop,
	   created_files_are_bounded_and_the_newest_are_kept);
