/*
 * Any bytes as a checkpoint, which can come from a stranger's bundle. What loads must go on
 * deciding, and must save to something that loads again.
 */
#include "common/base/json.h"
#include "rules/engine/engine.h"
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed);

static const char policy[] =
	"{\"version\":1,\"agents\":[{\"name\":\"a\",\"file\":\"a\",\"text\":\"programs: [a]\"}],"
	"\"profiles\":[{\"name\":\"p\",\"text\":\"{approval_timeout: 1s, limits: [{exec: 1, per: 1m}]}\"}]}";

/* With ' for ". They leave a request, a grant, a refusal, risk, files and an agent in the state. */
static const char *const history[] = {
	"'kind':'exec','process':{'pid':2,'exe':'/a','argv':['a']}",
	"'kind':'exec','id':'r1','gate':'seccomp','process':{'pid':3,'parent':{'pid':2},'argv':['sh','-c','x']}",
	"'kind':'approval','op':'approve','request':'r1','duration':'1h','by':'root'",
	"'kind':'open','file':{'path':'/d/f','access':'write'}",
	"'kind':'rename','file':{'path':'/e','from':'/d'}",
	"'kind':'exec','process':{'pid':4,'argv':['y']}",
	"'kind':'exec','id':'r2','gate':'seccomp','process':{'pid':5,'argv':['z']}",
	"'kind':'approval','op':'deny','request':'r2'",
	"'kind':'exec','id':'r3','gate':'seccomp','process':{'pid':6,'argv':['w']}",
	"'kind':'exit','process':{'pid':3}",
};

static void history_feed(struct engine *engine)
{
	static const struct sandbox_info sandbox = { .id = "s", .profile = "p", .agent = "a" };
	AUTO(arena_free) struct arena arena = { 0 };
	struct decision decision;

	for (size_t i = 0; i < ARRAY_SIZE(history); i++) {
		char *text = arena_printf(&arena, "{%s}", history[i]);
		struct event event = { 0 };

		for (char *quote = text; (quote = strchr(quote, '\''));)
			*quote = '"';
		REQUIRE(!event_from_json(&arena, text, strlen(text), &event, NULL));
		event.sandbox = &sandbox;
		event.time = NS_PER_SEC;
		engine_recall(engine, &event, &decision);
		engine_decide(engine, &event, &decision);
	}
}

/* The seed is made here, so that it is always of the current version. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	static struct buf fresh;

	if (!fresh.len) {
		AUTO(engine_free) struct engine *engine = engine_new();
		struct event config = { .kind = KIND_CONFIG, .op = OP_START, .payload = policy };
		struct decision decision;

		engine_decide(engine, &config, &decision);
		history_feed(engine);
		REQUIRE(engine_request(engine, "s", 0));
		engine_save(engine, &fresh);
	}
	if (seed % 4 == 0 && fresh.len <= max_size) {
		memcpy(data, fresh.data, fresh.len);
		/* A change of length would only break the frame round the state. */
		LLVMFuzzerMutate(data + seed / 4 % (fresh.len - 8), 8, 8);
		return fresh.len;
	}
	return LLVMFuzzerMutate(data, size, max_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(engine_free) struct engine *engine = engine_new();
	AUTO(buf_free) struct buf saved = { 0 }, reduced = { 0 };
	struct decision decision;
	struct event due;

	if (engine_load(engine, data, size, NULL))
		return 0;
	REQUIRE(!engine_reduce(data, size, "s", &reduced, NULL));
	history_feed(engine);
	for (int turn = 0; turn < 4; turn++) {
		int64_t next = engine_next_timer(engine, 0, NULL);

		if (next > 0 && engine_next_timer(engine, next, &due))
			engine_decide(engine, &due, &decision);
	}
	engine_save(engine, &saved);
	REQUIRE(!engine_load(engine, saved.data, saved.len, NULL));
	REQUIRE(!engine_load(engine, reduced.data, reduced.len, NULL));
	return 0;
}
