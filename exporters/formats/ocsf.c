/*
 * OCSF 1.8.0. A record with findings is a Detection Finding that holds the call as its evidence;
 * any other is of its activity's class. What OCSF has no attribute for stands under "unmapped".
 */
#include <stdio.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "exporters/formats/mapping.h"

#define OCSF_VERSION "1.8.0"
#define OTHER 99

struct class
{
	int uid;
	const char *name, *category;
	const char *const *activities; /* by id */
	void (*write)(struct buf *out, const struct event *event);
};

struct activity {
	const struct class *class;
	int id;
};

const struct schema_places ocsf_places = {
	.remainder = "unmapped",
	.time = "time",
	.time_in_ms = true,
	.host = "device.hostname",
	.files = (const char *const[]){ "file_result", "file", "kernel", "evidences.0.file", NULL },
	/* The actor of an exec is its parent, so the actors come last. */
	.processes = (const char *const[]){ "process", "evidences.0.process", "actor.process",
					    "evidences.0.actor.process", NULL },
	.id = "uid",
	.exe = "path",
	.cwd = "working_directory",
	.command_line = "cmd_line",
	.parent = "parent_process",
	.uid = "user.uid",
	.user = "user.name",
	.user_in_process = true,
};

static const struct process no_process;

static void write_file(struct buf *out, const char *key, const char *path, enum flag directory)
{
	json_open(out, key);
	json_str(out, "name", path ? path_basename(path) : "");
	json_str(out, "path", path);
	json_int(out, "type_id", directory == FLAG_TRUE ? 2 : 0);
	json_close(out);
}

static void write_program(struct buf *out, const char *id, int64_t pid, const char *exe,
			  struct strlist argv)
{
	json_str(out, "uid", id);
	json_int(out, "pid", pid);
	mapping_command_line(out, "cmd_line", argv);
	if (!exe)
		return;
	json_str(out, "name", path_basename(exe));
	json_str(out, "path", exe);
	write_file(out, "file", exe, FLAG_UNSET);
}

static bool write_parent(struct buf *out, const char *key, const struct process *process)
{
	if (!process->parent.pid && !process->parent.exe)
		return false;
	json_open(out, key);
	write_program(out, process->parent.id, process->parent.pid, process->parent.exe,
		      process->parent.argv);
	json_close(out);
	return true;
}

static void write_user(struct buf *out, const struct process *process)
{
	char uid[24];

	if (!process->uid.set && !process->user)
		return;
	snprintf(uid, sizeof(uid), "%lld", (long long)process->uid.value);
	json_open(out, "user");
	json_str(out, "uid", process->uid.set ? uid : NULL);
	json_str(out, "name", process->user);
	json_close(out);
}

static void write_process(struct buf *out, const struct event *event)
{
	const struct process *process = event->process ?: &no_process;

	json_open(out, "process");
	write_program(out, process->id, process->pid, process->exe, process->argv);
	json_str(out, "working_directory", process->cwd);
	json_str(out, "sandbox", event->sandbox ? event->sandbox->name : NULL);
	write_user(out, process);
	write_parent(out, "parent_process", process);
	json_close(out);
}

/* Who acted: the person who answered, the calling process, or for an exec its parent. */
static void write_actor(struct buf *out, const struct event *event)
{
	const struct process *process = event->process;

	json_open(out, "actor");
	if (process && event->kind == KIND_EXEC) {
		if (!write_parent(out, "process", process))
			json_str(out, "app_name", "cgwarden");
		write_user(out, process);
	} else if (process) {
		write_process(out, event);
	} else if (event->by) {
		write_user(out, &(struct process){ .user = event->by });
	} else {
		json_str(out, "app_name", "cgwarden");
	}
	json_close(out);
}

/* A rename acts on its source, and its result is the target. */
static void write_file_activity(struct buf *out, const struct event *event)
{
	bool renames = event->kind == KIND_RENAME && event->file.from;

	write_file(out, "file", renames ? event->file.from : event->file.path,
		   event->file.directory);
	if (renames)
		write_file(out, "file_result", event->file.path, event->file.directory);
}

static void write_process_activity(struct buf *out, const struct event *event)
{
	write_process(out, event);
	if (event->kind == KIND_EXEC)
		json_int(out, "launch_type_id", 3);
	else if (event->process)
		mapping_number(out, "exit_code", event->process->exit_code);
}

static void write_kernel_activity(struct buf *out, const struct event *event)
{
	json_open(out, "kernel");
	json_str(out, "name", event->call ?: "");
	json_int(out, "type_id", 2);
	json_str(out, "system_call", event->call);
	json_str(out, "path", event->file.path);
	json_close(out);
}

static void write_network_activity(struct buf *out, const struct event *event)
{
	bool listens = event->kind == KIND_LISTEN;
	int version = ip_version(event->net.ip);

	json_open(out, listens ? "src_endpoint" : "dst_endpoint");
	if (version)
		json_str(out, "ip", event->net.ip);
	else
		json_str(out, "name", event->net.path ?: "");
	mapping_number(out, "port", event->net.port);
	json_str(out, "hostname", event->net.host);
	json_close(out);
	json_open(out, "connection_info");
	json_int(out, "direction_id", event->net.path ? 4 : listens ? 1 : 2);
	json_str(out, "protocol_name", event->net.protocol);
	if (version)
		json_int(out, "protocol_ver_id", version);
	json_close(out);
	if (event->kind != KIND_FLOW || event->finding_count)
		return;
	json_open(out, "traffic");
	mapping_number(out, "bytes_out", event->usage.sent_bytes);
	mapping_number(out, "bytes_in", event->usage.received_bytes);
	json_close(out);
}

static void write_query(struct buf *out, const struct event *event)
{
	json_open(out, "query");
	json_str(out, "hostname", event->dns.name ?: "");
	json_close(out);
}

static void write_dns_activity(struct buf *out, const struct event *event)
{
	json_open(out, "src_endpoint");
	json_str(out, "hostname", event->host ?: "");
	json_close(out);
	write_query(out, event);
	if (!event->dns.answers.len)
		return;
	json_open_array(out, "answers");
	STRLIST_EACH(answer, event->dns.answers) {
		json_open(out, NULL);
		json_str(out, "rdata", answer);
		json_close(out);
	}
	json_close_array(out);
}

static void write_api(struct buf *out, const struct event *event)
{
	json_open(out, "api");
	json_str(out, "operation", event->tool.name ?: op_names[event->op]);
	if (event->tool.id) {
		json_open(out, "request");
		json_str(out, "uid", event->tool.id);
		json_close(out);
	}
	json_close(out);
}

static void write_api_activity(struct buf *out, const struct event *event)
{
	json_open(out, "src_endpoint");
	json_str(out, "hostname", event->host ?: "");
	json_close(out);
	write_api(out, event);
}

static void write_analytic(struct buf *out, const char *key, const struct finding *finding)
{
	json_open(out, key);
	json_str(out, "uid", finding->rule);
	json_str(out, "name", finding->title ?: "");
	json_str(out, "desc", finding->message);
	json_int(out, "type_id", 1);
	json_close(out);
}

static void write_attack_part(struct buf *out, const char *key, const char *uid, const char *name)
{
	if (!uid || !*uid)
		return;
	json_open(out, key);
	json_str(out, "uid", uid);
	json_str(out, "name", name);
	json_close(out);
}

static void write_attacks(struct buf *out, const struct event *event)
{
	AUTO(buf_free) struct buf seen = { 0 };
	struct attack attack;

	for (size_t i = 0; i < event->finding_count; i++) {
		STRLIST_EACH(tag, event->findings[i].tags) {
			if (!attack_parse(tag, &attack) || strlist_has(strlist_of(&seen), tag))
				continue;
			if (!seen.len)
				json_open_array(out, "attacks");
			strlist_add(&seen, tag);
			json_open(out, NULL);
			write_attack_part(out, "tactic", attack.tactic_id, attack.tactic_name);
			write_attack_part(out, "technique", attack.technique, NULL);
			write_attack_part(out, "sub_technique", attack.sub_technique, NULL);
			json_close(out);
		}
	}
	if (seen.len)
		json_close_array(out);
}

static void write_finding_info(struct buf *out, const struct event *event)
{
	const struct finding *top = record_top_finding(event);

	json_open(out, "finding_info");
	json_str(out, "uid", event->id ?: "");
	json_str(out, "title", top->title);
	json_str(out, "desc", top->message);
	write_analytic(out, "analytic", top);
	if (event->finding_count > 1) {
		json_open_array(out, "related_analytics");
		for (size_t i = 0; i < event->finding_count; i++)
			if (&event->findings[i] != top)
				write_analytic(out, NULL, &event->findings[i]);
		json_close_array(out);
	}
	write_attacks(out, event);
	if (top->author) {
		json_open_array(out, "tags");
		json_open(out, NULL);
		json_str(out, "name", "author");
		json_str(out, "value", top->author);
		json_close(out);
		json_close_array(out);
	}
	json_close(out);
}

static void write_detection(struct buf *out, const struct event *event)
{
	write_finding_info(out, event);
	json_bool(out, "is_alert", record_top_finding(event)->shadow != FLAG_TRUE);
	json_open_array(out, "evidences");
	json_open(out, NULL);
	write_actor(out, event);
	if (event->kind == KIND_EXEC)
		write_process(out, event);
	if (event->file.path)
		write_file(out, "file", event->file.path, event->file.directory);
	if (event->kind == KIND_CONNECT || event->kind == KIND_LISTEN || event->kind == KIND_FLOW)
		write_network_activity(out, event);
	if (event->kind == KIND_DNS)
		write_query(out, event);
	if (event->tool.id)
		write_api(out, event);
	json_close(out);
	json_close_array(out);
}

static void write_remediation(struct buf *out, const struct event *event)
{
	json_str(out, "command_uid", event->request ?: event->ref ?: event->id ?: "");
}

static void write_lifecycle(struct buf *out, const struct event *event)
{
	const struct sandbox_info *sandbox = event->sandbox;

	json_open(out, "app");
	json_str(out, "name", sandbox && sandbox->name ? sandbox->name : "cgwarden");
	json_str(out, "uid", sandbox ? sandbox->id : NULL);
	json_close(out);
}

#define ACTIVITIES(...) ((const char *const[]){ __VA_ARGS__ })

static const struct class base_class = { 0, "Base Event", "Uncategorized", NULL, NULL };
static const struct class file_class = { 1001, "File System Activity", "System Activity",
					 ACTIVITIES([1] = "Create", [3] = "Update", "Delete",
						    "Rename", [7] = "Set Security", [14] = "Open"),
					 write_file_activity };
static const struct class kernel_class = { 1003, "Kernel Activity", "System Activity",
					   ACTIVITIES([4] = "Invoke"), write_kernel_activity };
static const struct class process_class = { 1007, "Process Activity", "System Activity",
					    ACTIVITIES([1] = "Launch", "Terminate"),
					    write_process_activity };
static const struct class detection_class = { 2004, "Detection Finding", "Findings",
					      ACTIVITIES([1] = "Create"), write_detection };
static const struct class network_class = {
	4001, "Network Activity", "Network Activity",
	ACTIVITIES([1] = "Open", [6] = "Traffic", [7] = "Listen"), write_network_activity
};
static const struct class dns_class = { 4003, "DNS Activity", "Network Activity",
					ACTIVITIES([1] = "Query", "Response"), write_dns_activity };
static const struct class lifecycle_class = { 6002, "Application Lifecycle", "Application Activity",
					      ACTIVITIES([3] = "Start", "Stop", [8] = "Update"),
					      write_lifecycle };
static const struct class api_class = { 6003, "API Activity", "Application Activity", NULL,
					write_api_activity };
static const struct class remediation_class = { 7001, "Remediation Activity", "Remediation",
						ACTIVITIES([1] = "Isolate", "Evict", "Restore"),
						write_remediation };

static int file_change_id(const char *change)
{
	if (streq(change, "chmod"))
		return 7;
	return !change || streq(change, "truncate") ? 3 : 1;
}

/* Only the state record says that a freeze, kill or thaw happened; an order for one is "other". */
static struct activity sandbox_activity(const struct event *event)
{
	switch (event->op) {
	case OP_START:
		return (struct activity){ &lifecycle_class, 3 };
	case OP_END:
	case OP_STOP:
		return (struct activity){ &lifecycle_class, 4 };
	case OP_SET:
	case OP_RELOAD:
		return (struct activity){ &lifecycle_class, 8 };
	case OP_REFREEZE:
		return (struct activity){ &remediation_class, 1 };
	case OP_STATE:
		if (event->state == STATE_RUNNING)
			return (struct activity){ &remediation_class, 3 };
		return (struct activity){ &remediation_class,
					  event->state == STATE_KILLED ? 2 : 1 };
	default:
		return (struct activity){ &remediation_class, OTHER };
	}
}

static struct activity activity_of(const struct event *event)
{
	if (event->finding_count)
		return (struct activity){ &detection_class, 1 };
	switch (event->kind) {
	case KIND_EXEC:
		return (struct activity){ &process_class, 1 };
	case KIND_EXIT:
		return (struct activity){ &process_class, 2 };
	case KIND_OPEN:
		return (struct activity){ &file_class, event->file.created == FLAG_TRUE ? 1 : 14 };
	case KIND_DELETE:
		return (struct activity){ &file_class, 4 };
	case KIND_RENAME:
		return (struct activity){ &file_class, 5 };
	case KIND_CHANGE:
		return (struct activity){ &file_class, file_change_id(event->file.change) };
	case KIND_CONNECT:
		return (struct activity){ &network_class, 1 };
	case KIND_FLOW:
		return (struct activity){ &network_class, 6 };
	case KIND_LISTEN:
		return (struct activity){ &network_class, 7 };
	case KIND_DNS:
		return (struct activity){ &dns_class, event->dns.answers.len ? 2 : 1 };
	case KIND_PRIVILEGE:
	case KIND_SIGNAL:
		return (struct activity){ &kernel_class, 4 };
	case KIND_SANDBOX:
	case KIND_CONFIG:
		return sandbox_activity(event);
	case KIND_SNAPSHOT:
		return (struct activity){ &remediation_class, event->op == OP_RESTORE ? 3 : OTHER };
	case KIND_TOOL:
		return (struct activity){ &api_class, OTHER };
	case KIND_APPROVAL:
		return (struct activity){ &remediation_class, OTHER };
	default:
		return (struct activity){ &base_class, OTHER };
	}
}

static void write_classification(struct buf *out, const struct event *event,
				 struct activity activity)
{
	static const char *const severities[LEVEL_COUNT] = {
		"Unknown", "Informational", "Low", "Medium", "High", "Critical",
	};
	const struct class *class = activity.class;
	enum level level = record_level(event);

	json_int(out, "class_uid", class->uid);
	json_str(out, "class_name", class->name);
	json_int(out, "category_uid", class->uid / 1000);
	json_str(out, "category_name", class->category);
	json_int(out, "activity_id", activity.id);
	if (activity.id == OTHER)
		mapping_text(out, "activity_name", event, record_add_type);
	else
		json_str(out, "activity_name", class->activities[activity.id]);
	json_int(out, "type_uid", class->uid * 100 + activity.id);
	json_int(out, "severity_id", level);
	json_str(out, "severity", severities[level]);
}

static void write_metadata(struct buf *out, const struct event *event)
{
	json_open(out, "metadata");
	json_str(out, "version", OCSF_VERSION);
	json_str(out, "uid", event->id);
	/* It is a 32-bit integer, which a busy host's count outgrows. */
	if (event->seq <= INT32_MAX)
		json_int(out, "sequence", event->seq);
	json_str(out, "correlation_uid", event->sandbox ? event->sandbox->id : NULL);
	if (event->truncated.len)
		json_bool(out, "is_truncated", true);
	json_raw(
		out, "product",
		"{\"name\":\"cgwarden\",\"vendor_name\":\"cgwarden\",\"version\":\"" CGWARDEN_VERSION
		"\"}");
	json_raw(out, "profiles", "[\"host\",\"security_control\"]");
	json_close(out);
	json_open(out, "device");
	json_str(out, "hostname", event->host ?: "");
	json_int(out, "type_id", 0);
	json_close(out);
}

/* The attributes of the security_control profile. */
static void write_control(struct buf *out, const struct event *event)
{
	enum {
		ALLOWED = 1,
		DENIED,
		OBSERVED,
		MODIFIED
	};
	static const struct {
		int action, disposition;
	} controls[ACTION_COUNT] = {
		[ACTION_NONE] = { ALLOWED, 1 }, /* Allowed */
		[ACTION_ALERT] = { OBSERVED, 19 }, /* Alert */
		[ACTION_THROTTLE] = { MODIFIED, 14 }, /* Delayed */
		[ACTION_PAUSE] = { MODIFIED, 14 },    [ACTION_DENY] = { DENIED, 2 }, /* Blocked */
		[ACTION_SUSPEND] = { MODIFIED, 4 }, /* Isolated */
		[ACTION_KILL] = { MODIFIED, 7 }, /* Custom Action */
	};
	enum action action = record_refused(event) ? ACTION_DENY : record_action(event);

	/* The call itself was only observed. What became of the sandbox has a record of its own. */
	if (record_objects_too_late(event) && action <= ACTION_DENY)
		action = ACTION_ALERT;
	if (action || event->gate) {
		json_int(out, "action_id", controls[action].action);
		json_int(out, "disposition_id", controls[action].disposition);
	}
	if (event->risk.set)
		json_int(out, "risk_score", event->risk.value / 1000);
	if (!event->grant.request)
		return;

	AUTO(free) char *name = xprintf("Granted by %s", event->grant.by ?: "an approver");

	json_open_array(out, "authorizations");
	json_open(out, NULL);
	json_str(out, "decision", "allowed");
	json_open(out, "policy");
	json_str(out, "uid", event->grant.request);
	json_str(out, "name", name);
	json_close(out);
	json_close(out);
	json_close_array(out);
}

void ocsf_write(struct buf *out, const struct event *event)
{
	struct activity activity = activity_of(event);
	enum call_status status = record_status(event);

	json_open(out, NULL);
	write_classification(out, event, activity);
	json_int(out, "time", event->time / NS_PER_MS);
	mapping_text(out, "message", event, record_add_summary);
	write_metadata(out, event);
	/* A finding's status is that of its triage, and it has its actor in the evidence. */
	if (activity.class == &detection_class) {
		json_int(out, "status_id", 1);
	} else {
		if (status)
			json_int(out, "status_id", status);
		write_actor(out, event);
	}
	json_str(out, "status_code", event->result);
	json_str(out, "status_detail", event->reason);
	write_control(out, event);
	if (activity.class->write)
		activity.class->write(out, event);
	remainder_write(out, &ocsf_places, event);
	json_close(out);
}
