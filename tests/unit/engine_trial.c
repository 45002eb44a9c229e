#include "tests/unit/engine_trial.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"

static void source_add(struct buf *policy, const char *name, const char *file, const char *text)
{
	json_open(policy, NULL);
	json_str(policy, "name", name);
	json_str(policy, "file", file);
	json_str(policy, "text", text);
	json_close(policy);
}

void trial_policy(struct buf *policy, const char *rules, const char *profile)
{
	buf_add_str(policy, "{\"version\":1,\"builtin_profiles\":[");
	for (const struct embedded *file = embedded_files; file->name; file++) {
		const char *base = skip_prefix(file->name, "rules/profiles/");
		AUTO(free) char *name = base ? xstrndup(base, strcspn(base, ".")) : NULL;

		if (name)
			source_add(policy, name, file->name, file->data);
	}
	buf_add_str(policy, "],\"agents\":[");
	source_add(policy, "robot", "robot.yml", TRIAL_PRESET);
	buf_add_str(policy, "],\"rules\":[");
	source_add(policy, NULL, "rules.yml", rules);
	buf_add_str(policy, "],\"profiles\":[");
	if (profile)
		source_add(policy, "test", "test.yml", profile);
	buf_add_str(policy, "]}");
}

void trial_reload(struct trial *trial, const char *rules, const char *profile)
{
	AUTO(buf_free) struct buf policy = { 0 };
	struct event reload = { .kind = KIND_CONFIG, .op = OP_RELOAD, .time = trial->now };
	struct error err;

	trial_policy(&policy, rules, profile);
	reload.payload = policy.data;
	ck_assert_msg(!engine_check(trial->engine, &reload, NULL, &err), "%s", err.text);
	engine_decide(trial->engine, &reload, &trial->decision);
}

struct trial *trial_new(const char *rules, const char *profile)
{
	struct trial *trial = xalloc(sizeof(*trial));

	trial->engine = engine_new();
	trial->now = TRIAL_EPOCH;
	trial_reload(trial, rules, profile);
	trial_feed(trial, "'kind':'sandbox','op':'start','detail':{'resolvers':['10.0.0.53']}");
	return trial;
}

void trial_free(struct trial *trial)
{
	engine_free(trial->engine);
	arena_free(&trial->arena);
	free(trial);
}

struct event *trial_event(struct trial *trial, const char *fmt, ...)
{
	static const struct sandbox_info sandbox = { .id = TRIAL_SANDBOX,
						     .profile = "test",
						     .workspace = "/work" };
	struct event *event = arena_alloc(&trial->arena, sizeof(*event));
	AUTO(free) char *members = NULL;
	struct error err;
	va_list args;
	char *text;

	va_start(args, fmt);
	ck_assert(vasprintf(&members, fmt, args) >= 0);
	va_end(args);
	text = arena_printf(&trial->arena, "{%s}", members);
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	ck_assert_msg(!event_from_json(&trial->arena, text, strlen(text), event, &err), "%s: %s",
		      text, err.text);
	event->seq = ++trial->seq;
	event->id = arena_printf(&trial->arena, "t-%lld", (long long)event->seq);
	event->time = trial->now;
	if (!event->sandbox)
		event->sandbox = &sandbox;
	return event;
}

enum action trial_decide(struct trial *trial, struct event *event)
{
	engine_decide(trial->engine, event, &trial->decision);
	trial->event = *event;
	return event->action;
}

struct event *trial_exec_event(struct trial *trial, const char *program, const char *argument)
{
	struct event *event = trial_event(
		trial,
		"'kind':'exec','gate':'seccomp','process':{'pid':7,'exe':'/bin/%s','argv':['%s','%s']}",
		program, program, argument);

	event->thread = 7;
	return event;
}

enum action trial_exec(struct trial *trial, const char *program, const char *argument)
{
	return trial_decide(trial, trial_exec_event(trial, program, argument));
}

enum action trial_write(struct trial *trial, const char *path)
{
	return trial_feed(trial,
			  "'kind':'open','gate':'seccomp','file':{'path':'%s','access':'write'}",
			  path);
}

enum action trial_connect(struct trial *trial, const char *ip, int port, const char *host)
{
	struct event *event = trial_event(
		trial,
		"'kind':'connect','gate':'cgroup','net':{'ip':'%s','port':%d,'protocol':'tcp'}", ip,
		port);

	event->net.host = host;
	return trial_decide(trial, event);
}

const char *trial_answer(struct trial *trial, const char *op, const char *more)
{
	const struct request_view *request = engine_request(trial->engine, TRIAL_SANDBOX, 0);
	struct event *answer;
	struct error err;

	ck_assert_ptr_nonnull(request);
	answer = trial_event(trial, "'kind':'approval','op':'%s','request':'%s','by':'root'%s%s",
			     op, request->event->id, more[0] ? "," : "", more);
	ck_assert_msg(!engine_check(trial->engine, answer, NULL, &err), "%s", err.text);
	trial_decide(trial, answer);
	return arena_strdup(&trial->arena, answer->request);
}

void trial_settle(struct trial *trial, const char *op, const char *more)
{
	const char *id = trial_answer(trial, op, more);

	if (streq(op, "approve"))
		trial_feed(trial, "'kind':'approval','op':'proceed','request':'%s'", id);
	else
		trial_feed(trial, "'kind':'result','result':'EPERM','ref':'%s'", id);
}

void trial_wait(struct trial *trial, double seconds)
{
	int64_t end = trial->now + (int64_t)(seconds * 1e9), next;
	struct event due;

	while ((next = engine_next_timer(trial->engine, trial->now, &due)) && next <= end) {
		if (next <= trial->now)
			trial_decide(trial, &due);
		trial->now = MAX(trial->now, next);
	}
	trial->now = end;
}

struct sandbox_view trial_view(struct trial *trial)
{
	struct sandbox_view view;

	ck_assert(engine_sandbox(trial->engine, TRIAL_SANDBOX, trial->now, &view));
	return view;
}

const char *trial_findings(struct trial *trial)
{
	const char *text = "";

	for (size_t i = 0; i < trial->event.finding_count; i++) {
		const struct finding *finding = &trial->event.findings[i];

		text = arena_printf(&trial->arena, "%s%s%s=%s%s", text, i ? " " : "", finding->name,
				    finding->shadow == FLAG_TRUE ? "shadow-" : "",
				    action_names[finding->action]);
	}
	return text;
}
