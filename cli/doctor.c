/* What this host supports, and how the collector and its sinks are doing. */
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "cli/ask.h"
#include "cli/service.h"
#include "collector/settings.h"
#include "collector/tracer/tracer.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "exporters/export.h"
#include "rules/engine/engine.h"

struct report {
	const struct cli *cli;
	struct buf rows;
	bool failed, lsm, seccomp;
};

/* A check that is not required only says what cannot be had here. */
static void check_add(struct report *report, const char *name, bool ok, bool required,
		      const char *detail)
{
	struct buf *rows = &report->rows;

	report->failed |= required && !ok;
	if (cli_flag(report->cli, "json")) {
		json_open(rows, NULL);
		json_str(rows, "check", name);
		json_bool(rows, "ok", ok);
		json_bool(rows, "required", required);
		json_str(rows, "detail", detail);
		json_close(rows);
	} else {
		buf_printf(rows, "%s\t", ok ? "ok" : required ? "FAIL" : "no");
		text_add_visible(rows, name, strlen(name));
		buf_add_char(rows, '\t');
		text_add_visible(rows, detail, strlen(detail));
	}
	buf_add_char(rows, '\n');
}

static void host_check(struct report *report)
{
	uint32_t notify = SECCOMP_RET_USER_NOTIF;
	struct error err;
	const char *mount = cgroup_mount(&err);

	check_add(report, "root", geteuid() == 0, true,
		  geteuid() ? "the collector and the load probes need root: use sudo" : "yes");
	check_add(report, "cgroup_v2", mount, true, mount ? mount : err.text);
	report->seccomp = syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &notify) == 0;
	check_add(report, "seccomp", report->seccomp, false,
		  report->seccomp ?
			  "user notification" :
			  "no user notification: build the kernel with CONFIG_SECCOMP_FILTER");
}

static void kernel_check(struct report *report)
{
	AUTO(cJSON_Delete) cJSON *checks = NULL;
	AUTO(buf_free) struct buf json = { 0 };
	const cJSON *check;

	tracer_probe(&json);
	json_parse(json.data, json.len, &checks, NULL);
	cJSON_ArrayForEach(check, checks) {
		const char *name = json_get_str(check, "check");

		check_add(report, name, json_get_bool(check, "ok"),
			  json_get_bool(check, "required"), json_get_str(check, "detail"));
		if (streq(name, "lsm"))
			report->lsm = json_get_bool(check, "ok");
	}
}

static void gates_check(struct report *report, enum gate chosen)
{
	bool lsm = report->lsm && (chosen == GATE_NONE || chosen == GATE_LSM);
	bool seccomp = report->seccomp && chosen != GATE_CGROUP;

	for (int class = 0; class < CLASS_COUNT; class ++) {
		AUTO(free) char *name = xprintf("gate_%s", class_names[class]);
		const char *elsewhere = class == CLASS_CONNECT ? "cgroup (IP only)" : "none";
		AUTO(free)
		char *detail = xprintf("%s under run and the OCI wrapper; elsewhere %s",
				       seccomp ? "seccomp" : elsewhere, elsewhere);

		check_add(report, name, lsm || seccomp || class == CLASS_CONNECT, false,
			  lsm ? "lsm, for every sandbox" : detail);
	}
}

static void settings_check(struct report *report)
{
	const struct collector_options options = { .state = report->cli->state,
						   .config_path = cli_value(report->cli, "config"),
						   .service_check = service_check };
	AUTO(settings_free) struct settings *settings = NULL;
	AUTO(engine_free) struct engine *engine = engine_new();
	struct event start = { .kind = KIND_CONFIG, .op = OP_START };
	struct error err;
	int ret = settings_load(&options, &settings, &err);

	gates_check(report, settings ? settings->gate : GATE_NONE);
	if (!ret) {
		start.payload = settings->policy.data;
		ret = engine_check(engine, &start, NULL, &err);
	}
	if (!ret)
		error_set(&err, 0, "%s",
			  settings->config->path ? settings->config->path : "the defaults");
	check_add(report, "configuration", !ret, true, err.text);
}

static void collector_check(struct report *report)
{
	AUTO(cJSON_Delete) cJSON *status = NULL;
	AUTO(free) char *detail = NULL;
	const char *failure;
	struct error err;

	if (control_ask(report->cli->state, "{\"op\":\"status\"}", &status, &err)) {
		check_add(report, "collector", false, false, err.text);
		return;
	}
	detail = xprintf(
		"pid %lld, %lld rules, %lld sandboxes, %lld open requests, %lld records lost",
		(long long)json_get_int(status, "pid", 0),
		(long long)json_get_int(json_get(status, "rules"), "rules", 0),
		(long long)json_get_int(status, "sandboxes", 0),
		(long long)json_get_int(status, "requests", 0),
		(long long)json_get_int(status, "lost", 0));
	check_add(report, "collector", true, false, detail);
	failure = json_get_str(status, "journal_error");
	check_add(report, "journal", !failure, true, failure ? failure : "being written");
}

static void sinks_check(struct report *report)
{
	AUTO(cJSON_Delete) cJSON *sinks = NULL;
	AUTO(buf_free) struct buf json = { 0 };
	const cJSON *sink;

	exporters_status(report->cli->state, &json);
	json_parse(json.data, json.len, &sinks, NULL);
	cJSON_ArrayForEach(sink, sinks) {
		const char *failure = json_get_str(sink, "last_error");
		AUTO(free) char *name = xprintf("sink %s", json_get_str(sink, "name"));
		AUTO(free)
		char *detail = xprintf("lag %lld, delivered %lld, set aside %lld%s%s",
				       (long long)json_get_int(sink, "lag", 0),
				       (long long)json_get_int(sink, "delivered", 0),
				       (long long)json_get_int(sink, "rejected", 0),
				       failure ? "; " : "", failure ? failure : "");

		check_add(report, name, !failure, true, detail);
	}
}

static int doctor_run(const struct cli *cli)
{
	struct report report = { .cli = cli };

	host_check(&report);
	if (geteuid() == 0)
		kernel_check(&report);
	settings_check(&report);
	collector_check(&report);
	sinks_check(&report);
	if (cli_flag(cli, "json"))
		fputs(report.rows.data, stdout);
	else
		cli_print_table(report.rows.data);
	buf_free(&report.rows);
	return report.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

COMMAND(doctor) = {
	.name = "doctor",
	.group = GROUP_HOST,
	.summary = "say what this host supports, and how the collector and its sinks are doing",
	.description =
		"It loads programs to learn whether they load, and attaches none. It exits with 1 if\n"
		"something that cgwarden needs is missing or failing.",
	.example = "sudo cgwarden doctor",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = doctor_run,
};
