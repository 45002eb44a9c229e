#include "tests/unit/engine_rig.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/file.h"
#include "common/json.h"
#include "common/text.h"

static void source_add(struct buf *policy, const char *name, const char *file, const char *text)
{
	json_open(policy, NULL);
	json_str(policy, "name", name);
	json_str(policy, "file", file);
	json_str(policy, "text", text);
	json_close(policy);
}

void rig_policy(struct buf *policy, const char *rules, const char *profile)
{
	buf_add_str(policy, "{\"version\":1,\"builtin_profiles\":[");
	for (const struct embedded *file = embedded_files; file->name; file++) {
		const char *base = skip_prefix(file->name, "rules/profiles/");
		AUTO(free) char *name = base ? xstrndup(base, strcspn(base, ".")) : NULL;

		if (name)
			source_add(policy, name, file->name, file->data);
	}
	buf_add_str(policy, "],\"rules\":[");
	source_add(policy, NULL, "rules.yml", rules);
	buf_add_str(policy, "],\"profiles\":[");
	if (profile)
		source_add(policy, "test", "test.yml", profile);
	buf_add_str(policy, "]}");
}

void rig_reload(struct rig *rig, const char *rules, const char *profile)
{
	AUTO(buf_free) struct buf policy = { 0 };
	struct event reload = { .kind = KIND_CONFIG, .op = OP_RELOAD, .time = rig->now };
	struct error err;

	rig_policy(&policy, rules, profile);
	reload.payload = policy.data;
	ck_assert_msg(!engine_check(rig->engine, &reload, NULL, &err), "%s", err.text);
	engine_decide(rig->engine, &reload, &rig->decision);
}

struct rig *rig_new(const char *rules, const char *profile)
{
	struct rig *rig = xalloc(sizeof(*rig));

	rig->engine = engine_new();
	rig->now = RIG_EPOCH;
	rig_reload(rig, rules, profile);
	rig_feed(rig, "'kind':'sandbox','op':'start','detail':{'resolvers':['10.0.0.53']}");
	return rig;
}

void rig_free(struct rig *rig)
{
	engine_free(rig->engine);
	arena_free(&rig->arena);
	free(rig);
}

struct event *rig_event(struct rig *rig, const char *fmt, ...)
{
	static const struct sandbox_info sandbox = { .id = RIG_SANDBOX, .profile = "test", .workspace = "/work" };
	struct event *event = arena_alloc(&rig->arena, sizeof(*event));
	AUTO(free) char *members = NULL;
	struct error err;
	va_list args;
	char *text;

	va_start(args, fmt);
	ck_assert(vasprintf(&members, fmt, args) >= 0);
	va_end(args);
	text = arena_printf(&rig->arena, "{%s}", members);
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	ck_assert_msg(!event_from_json(&rig->arena, text, strlen(text), event, &err), "%s: %s", text,
		      err.text);
	event->seq = ++rig->seq;
	event->id = arena_printf(&rig->arena, "t-%lld", (long long)event->seq);
	event->time = rig->now;
	if (!event->sandbox)
		event->sandbox = &sandbox;
	return event;
}

enum action rig_decide(struct rig *rig, struct event *event)
{
	engine_decide(rig->engine, event, &rig->decision);
	rig->event = *event;
	return event->action;
}

struct event *rig_exec_event(struct rig *rig, const char *program, const char *argument)
{
	struct event *event = rig_event(
		rig, "'kind':'exec','gate':'seccomp','process':{'pid':7,'exe':'/bin/%s','argv':['%s','%s']}",
		program, program, argument);

	event->thread = 7;
	return event;
}

enum action rig_exec(struct rig *rig, const char *program, const char *argument)
{
	return rig_decide(rig, rig_exec_event(rig, program, argument));
}

enum action rig_write(struct rig *rig, const char *path)
{
	return rig_feed(rig, "'kind':'open','gate':'seccomp','file':{'path':'%s','access':'write'}", path);
}

enum action rig_connect(struct rig *rig, const char *ip, int port, const char *host)
{
	struct event *event = rig_event(
		rig, "'kind':'connect','gate':'cgroup','net':{'ip':'%s','port':%d,'protocol':'tcp'}", ip, port);

	event->net.host = host;
	return rig_decide(rig, event);
}

const char *rig_answer(struct rig *rig, const char *op, const char *more)
{
	const struct request_view *request = engine_request(rig->engine, RIG_SANDBOX, 0);
	struct event *answer;
	struct error err;

	ck_assert_ptr_nonnull(request);
	answer = rig_event(rig, "'kind':'approval','op':'%s','request':'%s','by':'root'%s%s", op,
			   request->event->id, more[0] ? "," : "", more);
	ck_assert_msg(!engine_check(rig->engine, answer, NULL, &err), "%s", err.text);
	rig_decide(rig, answer);
	return arena_strdup(&rig->arena, answer->request);
}

void rig_settle(struct rig *rig, const char *op, const char *more)
{
	const char *id = rig_answer(rig, op, more);

	if (streq(op, "approve"))
		rig_feed(rig, "'kind':'approval','op':'proceed','request':'%s'", id);
	else
		rig_feed(rig, "'kind':'result','result':'EPERM','ref':'%s'", id);
}

void rig_wait(struct rig *rig, double seconds)
{
	int64_t end = rig->now + (int64_t)(seconds * 1e9), next;
	struct event due;

	while ((next = engine_next_timer(rig->engine, rig->now, &due)) && next <= end) {
		if (next <= rig->now)
			rig_decide(rig, &due);
		rig->now = MAX(rig->now, next);
	}
	rig->now = end;
}

struct sandbox_view rig_view(struct rig *rig)
{
	struct sandbox_view view;

	ck_assert(engine_sandbox(rig->engine, RIG_SANDBOX, rig->now, &view));
	return view;
}

const char *rig_findings(struct rig *rig)
{
	const char *text = "";

	for (size_t i = 0; i < rig->event.finding_count; i++) {
		const struct finding *finding = &rig->event.findings[i];

		text = arena_printf(&rig->arena, "%s%s%s=%s%s", text, i ? " " : "", finding->name,
				    finding->shadow == FLAG_TRUE ? "shadow-" : "", action_names[finding->action]);
	}
	return text;
}
