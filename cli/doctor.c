/* What this host supports, and how the collector and its sinks are doing. */
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "cli/ask.h"
#include "cli/service.h"
#include "collector/service.h"
#include "collector/settings.h"
#include "collector/tracer/tracer.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "exporters/export.h"
#include "hub/link/link.h"
#include "rules/engine/engine.h"
#include "sandbox-hooks/oci/engines.h"

struct report {
	const struct cli *cli;
	struct buf rows;
	bool failed, lsm, seccomp;
	bool has_service; /* the configuration has exporters, a console or a hub */
	bool has_hub;
	bool chooses_containers; /* it has an entry for those that the OCI hook reports */
	bool is_member; /* not root, but the collector answers */
	cJSON *status; /* the collector's; NULL if none answered */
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

	if (report->is_member)
		check_add(report, "root", false, false,
			  "not needed, as the collector takes your sandboxes; sudo checks more");
	else if (geteuid())
		check_add(report, "root", false, true,
			  "use sudo, or join the group " CONTROL_GROUP
			  " on a host whose collector runs");
	else
		check_add(report, "root", true, true, "yes");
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
	int ret = settings_load(&options, (struct fleet_texts){ 0 }, &settings, &err);

	gates_check(report, settings ? settings->gate : GATE_NONE);
	if (!ret) {
		report->has_service = service_has_work(settings->config);
		report->has_hub = settings->config->hub;
		for (size_t i = 0; i < settings->selector_count; i++)
			report->chooses_containers |= !settings->selectors[i].cgroup;
		start.payload = settings->policy.data;
		ret = engine_check(engine, &start, NULL, &err);
	}
	if (!ret)
		error_set(&err, 0, "%s",
			  settings->config->path ? settings->config->path : "the defaults");
	check_add(report, "configuration", !ret, true, err.text);
}

static void collector_check(struct report *report, int asked, const struct error *why)
{
	const cJSON *status = report->status;
	AUTO(free) char *detail = NULL;
	const char *failure;

	/* No collector is no fault, since run starts one. A stuck one keeps gated calls waiting. */
	if (asked) {
		check_add(report, "collector", false, asked == -ETIMEDOUT, why->text);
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
	if (!failure)
		failure = json_get_str(status, "journal_loss");
	check_add(report, "journal", !failure, true, failure ? failure : "being written");
}

static void engine_add(void *report, const char *engine, bool ready, const char *detail)
{
	check_add(report, engine, ready, false, detail);
}

static void containers_check(struct report *report)
{
	if (!engines_check(engine_add, report))
		return;
	if (report->chooses_containers)
		check_add(report, "containers", true, false, "the configuration chooses some");
	else
		check_add(
			report, "containers", false, false,
			"add to the configuration: sandboxes: [{annotation: {cgwarden.io/watch: \"true\"}}]");
}

static void service_user_check(struct report *report)
{
	AUTO(free) char *description = NULL;
	pid_t collector = (pid_t)json_get_int(report->status, "pid", 0);
	struct service_user user;
	struct error err;

	if (collector && !service_user_in_reach(collector)) {
		check_add(
			report, "service_user", false, true,
			"the exporters and the console run as root: give the collector CAP_SETUID and CAP_SETGID");
	} else if (service_user_find(&user, &err)) {
		check_add(report, "service_user", false, true, err.text);
	} else {
		description = service_user_describe(&user);
		check_add(report, "service_user", true, true, description);
	}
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

static void hub_check(struct report *report)
{
	AUTO(buf_free) struct buf said = { 0 };
	bool works;

	/* Without a collector there is no link, and what the last one said is out of date. */
	if (!report->has_hub || !report->status)
		return;
	works = hub_link_status(report->cli->state, &said);
	check_add(report, "hub", works, true, said.data);
}

static int doctor_run(const struct cli *cli)
{
	struct report report = { .cli = cli };
	struct error why;
	int asked = control_tell(cli->state, &(struct message){ .type = MESSAGE_STATUS },
				 &report.status, &why);

	report.is_member = geteuid() && !asked;
	host_check(&report);
	if (report.is_member) {
		/* A member can load no program, and may be unable to read secrets and cursors. */
		report.lsm = json_get_str(report.status, "lsm");
		gates_check(&report, GATE_NONE);
		collector_check(&report, asked, &why);
	} else {
		if (geteuid() == 0)
			kernel_check(&report);
		settings_check(&report);
		collector_check(&report, asked, &why);
		if (report.has_service)
			service_user_check(&report);
		sinks_check(&report);
		hub_check(&report);
		containers_check(&report);
	}
	cJSON_Delete(report.status);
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
