/* An engine fed with records written as JSON, in which ' stands for ". */
#pragma once

#include "rules/engine/engine.h"
#include "tests/unit/unit.h"

#define TRIAL_SANDBOX "box"
#define TRIAL_EPOCH (1800000000 * NS_PER_SEC)

/* The agent "robot", which every trial's policy has. */
#define TRIAL_PRESET \
	"{programs: [robot], shell: {wrapper: 'wrap (?<command>.*)', outer: 'pass (?<command>.*)', helpers: [box]}, housekeeping: [{rules: [etc], paths: [/etc/own]}, {rules: ['*'], paths: [/etc/mount], by: helpers, when: always}]}"

/* A rule as one YAML document; selection and extra are the insides of flow maps. */
#define RULE(name, category, selection, extra)                                                \
	"---\n{title: Rule " name ", name: " name                                             \
	", logsource: {product: linux, category: " category "},\n detection: {s: {" selection \
	"}, condition: s}, cgwarden: {" extra "}}\n"
#define EXEC_RULE(name, extra) RULE(name, "process_creation", "Image: /bin/" name, extra)

struct trial {
	struct engine *engine;
	struct arena arena;
	int64_t now, seq;
	struct event event; /* the last one */
	struct decision decision;
};

/* Appends a policy of the built-in profiles, these rules, and this profile under the name "test".
 */
void trial_policy(struct buf *policy, const char *rules, const char *profile);
/* With that policy, and TRIAL_SANDBOX started under "test". */
struct trial *trial_new(const char *rules, const char *profile);
void trial_free(struct trial *trial);
DEFINE_AUTO(struct trial *, trial_free)

/* Takes the members of a record. It gets an id, the trial's time and, if it has none, the sandbox.
 */
PRINTF(2, 3) struct event *trial_event(struct trial *trial, const char *fmt, ...);
enum action trial_decide(struct trial *trial, struct event *event);
#define trial_feed(trial, ...) trial_decide(trial, trial_event(trial, __VA_ARGS__))

/* A gated exec of /bin/PROGRAM by one thread of one process. */
struct event *trial_exec_event(struct trial *trial, const char *program, const char *argument);
enum action trial_exec(struct trial *trial, const char *program, const char *argument);
enum action trial_write(struct trial *trial, const char *path);
enum action trial_connect(struct trial *trial, const char *ip, int port, const char *host);
void trial_reload(struct trial *trial, const char *rules, const char *profile);

/* Answers the oldest open request, and returns its id. more is further members, or "". */
const char *trial_answer(struct trial *trial, const char *op, const char *more);
/* The same, and the call then has its answer. */
void trial_settle(struct trial *trial, const char *op, const char *more);
/* Lets time pass, and feeds the timers that fall due. */
void trial_wait(struct trial *trial, double seconds);

struct sandbox_view trial_view(struct trial *trial);
/* The last record's findings, as "name=action" with spaces between. */
const char *trial_findings(struct trial *trial);
