/* An engine fed with records written as JSON, in which ' stands for ". */
#pragma once

#include "rules/engine.h"
#include "tests/unit/unit.h"

#define RIG_SANDBOX "box"
#define RIG_EPOCH (1800000000 * NS_PER_SEC)

/* A rule as one YAML document; selection and extra are the insides of flow maps. */
#define RULE(name, category, selection, extra)                                                  \
	"---\n{title: Rule " name ", name: " name ", logsource: {product: linux, category: " category \
	"},\n detection: {s: {" selection "}, condition: s}, cgwarden: {" extra "}}\n"
#define EXEC_RULE(name, extra) RULE(name, "process_creation", "Image: /bin/" name, extra)

struct rig {
	struct engine *engine;
	struct arena arena;
	int64_t now, seq;
	struct event event; /* the last one */
	struct decision decision;
};

/* Appends a policy of the built-in profiles, these rules, and this profile under the name "test". */
void rig_policy(struct buf *policy, const char *rules, const char *profile);
/* With that policy, and RIG_SANDBOX started under "test". */
struct rig *rig_new(const char *rules, const char *profile);
void rig_free(struct rig *rig);
DEFINE_AUTO(struct rig *, rig_free)

/* Takes the members of a record. It gets an id, the rig's time and, if it has none, the sandbox. */
PRINTF(2, 3) struct event *rig_event(struct rig *rig, const char *fmt, ...);
enum action rig_decide(struct rig *rig, struct event *event);
#define rig_feed(rig, ...) rig_decide(rig, rig_event(rig, __VA_ARGS__))

/* A gated exec of /bin/PROGRAM by one thread of one process. */
struct event *rig_exec_event(struct rig *rig, const char *program, const char *argument);
enum action rig_exec(struct rig *rig, const char *program, const char *argument);
enum action rig_write(struct rig *rig, const char *path);
enum action rig_connect(struct rig *rig, const char *ip, int port, const char *host);
void rig_reload(struct rig *rig, const char *rules, const char *profile);

/* Answers the oldest open request, and returns its id. more is further members, or "". */
const char *rig_answer(struct rig *rig, const char *op, const char *more);
/* The same, and the call then has its answer. */
void rig_settle(struct rig *rig, const char *op, const char *more);
/* Lets time pass, and feeds the timers that fall due. */
void rig_wait(struct rig *rig, double seconds);

struct sandbox_view rig_view(struct rig *rig);
/* The last record's findings, as "name=action" with spaces between. */
const char *rig_findings(struct rig *rig);
