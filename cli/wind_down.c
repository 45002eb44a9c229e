/*
 * The collector's last duty when the machine shuts down. A frozen task cannot act on SIGTERM, a
 * gated call waits once the collector has gone, and no service manager knows the sandboxes that
 * "run" started. Each of these would hold the shutdown up until a timeout.
 */
#include <signal.h>
#include <time.h>

#include "cli/command.h"
#include "common/linux/cgroup.h"
#include "common/protocol/control.h"

#define GRACE (10 * NS_PER_SEC)
#define PAUSE_BETWEEN_LOOKS (200 * NS_PER_MS)

enum stage {
	STAGE_ASK,
	STAGE_WAIT,
	STAGE_KILL
};

static void process_terminate(pid_t pid, UNUSED void *context)
{
	/* A task outside our pid namespace is listed as 0, which kill() would take for our group.
	 */
	if (pid > 0)
		kill(pid, SIGTERM);
}

static void sandbox_kill(const struct cli *cli, const cJSON *sandbox)
{
	const struct message order = { .type = MESSAGE_KILL,
				       .sandbox = json_get_str(sandbox, "id"),
				       .reason = "the machine is shutting down" };
	struct error err;
	int ret = control_tell(cli->state, &order, NULL, &err);

	if (ret && ret != -ENOENT)
		log_line("%s", err.text);
}

/* Returns how many sandboxes still have a process, or a negative errno. */
static int sandboxes_wind_down(const struct cli *cli, enum stage stage, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	int busy = 0,
	    ret = control_tell(cli->state, &(struct message){ .type = MESSAGE_PS }, &reply, err);
	const cJSON *sandbox;

	if (ret)
		return ret;
	cJSON_ArrayForEach(sandbox, json_get(reply, "sandboxes")) {
		AUTO(close) int fd = cgroup_open(json_get_str(sandbox, "cgroup"));
		const char *state = json_get_str(sandbox, "state");
		/* The others belong to a container engine or to systemd, which ends them its own
		 * way. */
		bool ours = streq(json_get_str(sandbox, "origin"), "run");

		if (fd < 0 || cgroup_read(fd, "cgroup.events", "populated") <= 0)
			continue;
		busy++;
		if (streq(state, "paused") || streq(state, "suspended") ||
		    (ours && stage == STAGE_KILL))
			sandbox_kill(cli, sandbox);
		else if (ours && stage == STAGE_ASK)
			cgroup_each_task(fd, false, process_terminate, NULL);
	}
	return busy;
}

static int wind_down_run(const struct cli *cli)
{
	int64_t deadline = clock_monotonic_ns() + GRACE;
	struct error err;
	int busy = sandboxes_wind_down(cli, STAGE_ASK, &err);

	while (busy > 0 && clock_monotonic_ns() < deadline) {
		nanosleep(&(struct timespec){ .tv_nsec = PAUSE_BETWEEN_LOOKS }, NULL);
		busy = sandboxes_wind_down(cli, STAGE_WAIT, &err);
	}
	if (busy > 0)
		busy = sandboxes_wind_down(cli, STAGE_KILL, &err);
	return busy < 0 ? cli_fail(&err) : EXIT_SUCCESS;
}

COMMAND(wind_down) = {
	.name = "wind-down",
	.group = GROUP_HIDDEN,
	.summary = "end the sandboxes that would delay a shutdown, as the systemd unit's ExecStop",
	.run = wind_down_run,
};
