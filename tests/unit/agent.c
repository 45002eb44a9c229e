/* The roles of an agent's processes. A checkpoint is saved and loaded between any two records. */
#include "rules/engine/agent.h"
#include "tests/unit/engine_trial.h"

#define ROBOT "'sandbox':{'id':'box','profile':'test','agent':'robot'}"

static struct trial *robot_trial(void)
{
	struct trial *trial = trial_new(
		RULE("etc", "file_event", "TargetFilename|startswith: /etc/", "score: 0")
			RULE("bad", "process_creation", "CommandLine|contains: bad", "score: 0"),
		"{}");

	trial_feed(trial, ROBOT ",'kind':'sandbox','op':'set'");
	return trial;
}

static const char *feed(struct trial *trial, int pid, int parent, const char *program,
			const char *arguments, const char *members)
{
	AUTO(buf_free) struct buf checkpoint = { 0 };

	engine_save(trial->engine, &checkpoint);
	ck_assert_int_eq(engine_load(trial->engine, checkpoint.data, checkpoint.len, NULL), 0);
	trial_feed(trial,
		   ROBOT
		   ",%s,'process':{'pid':%d,'parent':{'pid':%d},'exe':'/bin/%s','argv':['%s'%s]}",
		   members, pid, parent, program, program, arguments);
	return trial_findings(trial);
}

static const char *start(struct trial *trial, int pid, int parent, const char *program,
			 const char *arguments)
{
	return feed(trial, pid, parent, program, arguments, "'kind':'exec'");
}

static bool write_is_excused(struct trial *trial, int pid, int parent, const char *program,
			     const char *path)
{
	const char *members = arena_printf(
		&trial->arena, "'kind':'open','file':{'access':'write','path':'%s'}", path);

	return !*feed(trial, pid, parent, program, "", members);
}

START_TEST(a_command_is_judged_once_at_the_shell_that_runs_it)
{
	AUTO(trial_free) struct trial *trial = robot_trial();

	start(trial, 2, 1, "robot", "");
	ck_assert_str_eq(start(trial, 3, 2, "sh", ",'-c','pass wrap bad'"), "");
	ck_assert_str_eq(start(trial, 3, 2, "box", ",'sh','-c','wrap bad'"), "");
	ck_assert(write_is_excused(trial, 4, 3, "box", "/etc/mount"));
	ck_assert(!write_is_excused(trial, 4, 3, "box", "/etc/own"));
	for (int attempt = 0; attempt < 2; attempt++) {
		ck_assert_str_eq(start(trial, 5, 4, "sh", ",'-c','wrap bad'"), "bad=alert");
		ck_assert_str_eq(trial->event.process->command, "bad");
	}
	/* What the command starts gains nothing by imitating all this. */
	ck_assert_str_eq(start(trial, 6, 5, "sh", ",'-c','pass wrap bad'"), "bad=alert");
	ck_assert_ptr_null(trial->event.process->command);
	ck_assert_str_eq(start(trial, 5, 4, "box", ",'sh','-c','wrap bad'"), "bad=alert");
	ck_assert(!write_is_excused(trial, 5, 4, "box", "/etc/mount"));
}
END_TEST

START_TEST(only_the_launcher_can_start_the_agent_afresh)
{
	AUTO(trial_free) struct trial *trial = robot_trial();

	start(trial, 1, 0, "sh", "");
	start(trial, 2, 1, "robot", "");
	ck_assert(write_is_excused(trial, 2, 1, "robot", "/etc/own"));
	start(trial, 3, 2, "sh", ",'-c','wrap robot'");
	start(trial, 4, 3, "robot", "");
	ck_assert(!write_is_excused(trial, 2, 1, "robot", "/etc/own"));
	feed(trial, 2, 1, "robot", "", "'kind':'exit'");
	start(trial, 5, 1, "robot", "");
	ck_assert(write_is_excused(trial, 5, 1, "robot", "/etc/own"));
	ck_assert(!write_is_excused(trial, 4, 3, "robot", "/etc/own"));
}
END_TEST

START_TEST(a_program_that_the_sandbox_wrote_is_no_helper)
{
	AUTO(trial_free) struct trial *trial = robot_trial();

	start(trial, 2, 1, "robot", "");
	write_is_excused(trial, 2, 1, "robot", "/bin/box");
	start(trial, 3, 2, "box", "");
	ck_assert(!write_is_excused(trial, 3, 2, "box", "/etc/mount"));
}
END_TEST

START_TEST(too_many_processes_cost_the_agent_its_excuses)
{
	AUTO(trial_free) struct trial *trial = robot_trial();

	start(trial, 2, 1, "robot", "");
	for (int pid = 10; pid < 10 + AGENT_PROCESSES_MAX; pid++)
		trial_feed(trial,
			   ROBOT
			   ",'kind':'exec','process':{'pid':%d,'parent':{'pid':2},'exe':'/bin/ls'}",
			   pid);
	ck_assert(!write_is_excused(trial, 2, 1, "robot", "/etc/own"));
}
END_TEST

UNIT_SUITE(agent, a_command_is_judged_once_at_the_shell_that_runs_it,
	   only_the_launcher_can_start_the_agent_afresh,
	   a_program_that_the_sandbox_wrote_is_no_helper,
	   too_many_processes_cost_the_agent_its_excuses);
