/* Elastic Common Schema 9.4. What ECS has no field for stands under "cgwarden". */
#include <stdio.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "exporters/formats/mapping.h"

#define ECS_VERSION "9.4.0"

const struct schema_places ecs_places = {
	.remainder = "cgwarden",
	.time = "@timestamp",
	.host = "host.name",
	.files = (const char *const[]){ "file", NULL },
	.has_every_path = true,
	.processes = (const char *const[]){ "process", NULL },
	.id = "entity_id",
	.exe = "executable",
	.cwd = "working_directory",
	.argv = "args",
	.parent = "parent",
	.uid = "user.id",
	.user = "user.name",
};

/* ECS expects certain types with each category. */
static const struct categorization {
	const char *kind, *category, *type;
} categorizations[KIND_COUNT] = {
	[KIND_NONE] = { "event", "host", "info" },
	[KIND_EXEC] = { "event", "process", "start" },
	[KIND_EXIT] = { "event", "process", "end" },
	[KIND_OPEN] = { "event", "file", "access" },
	[KIND_DELETE] = { "event", "file", "deletion" },
	[KIND_RENAME] = { "event", "file", "change" },
	[KIND_CHANGE] = { "event", "file", "change" },
	[KIND_CONNECT] = { "event", "network", "connection" },
	[KIND_FLOW] = { "event", "network", "connection" },
	[KIND_LISTEN] = { "event", "network", "start" },
	[KIND_DNS] = { "event", "network", "protocol" },
	[KIND_PRIVILEGE] = { "event", "process", "change" },
	[KIND_SIGNAL] = { "event", "process", "change" },
	[KIND_USAGE] = { "metric", "host", "info" },
	[KIND_RESULT] = { "event", "process", "info" },
	[KIND_SANDBOX] = { "event", "host", "change" },
	[KIND_APPROVAL] = { "event", "intrusion_detection", "info" },
	[KIND_GAP] = { "pipeline_error", "host", "info" },
	[KIND_CONFIG] = { "event", "configuration", "change" },
	[KIND_HEARTBEAT] = { "state", "host", "info" },
	[KIND_SNAPSHOT] = { "event", "file", "info" },
	[KIND_TOOL] = { "event", "api", "info" },
};

/* Elastic Security's numbers. */
static const int severities[LEVEL_COUNT] = {
	[LEVEL_LOW] = 21,
	[LEVEL_MEDIUM] = 47,
	[LEVEL_HIGH] = 73,
	[LEVEL_CRITICAL] = 99,
};

static const char *const outcomes[] = { "unknown", "success", "failure" };

static const char *type_of(const struct event *event)
{
	if (event->kind == KIND_OPEN && event->file.access == ACCESS_WRITE)
		return event->file.created == FLAG_TRUE ? "creation" : "change";
	if (event->kind == KIND_SANDBOX && (event->op == OP_START || event->op == OP_END))
		return event->op == OP_START ? "start" : "end";
	if (event->kind == KIND_SNAPSHOT && event->op == OP_RESTORE)
		return "change";
	if (event->op == OP_APPROVE)
		return "allowed";
	if (event->kind == KIND_APPROVAL &&
	    (event->op == OP_DENY || event->op == OP_TIMEOUT || event->op == OP_REJECT))
		return "denied";
	return categorizations[event->kind].type;
}

static void write_event(struct buf *out, const struct event *event)
{
	const struct categorization *row = &categorizations[event->kind];
	bool detection =
		(event->finding_count || record_refused(event)) && event->kind != KIND_APPROVAL;
	bool collector_life =
		event->kind == KIND_CONFIG && (event->op == OP_START || event->op == OP_STOP);

	json_open(out, "event");
	json_str(out, "id", event->id);
	json_int(out, "sequence", event->seq);
	json_str(out, "kind", event->finding_count ? "alert" : row->kind);
	json_open_array(out, "category");
	json_str(out, NULL, row->category);
	if (detection)
		json_str(out, NULL, "intrusion_detection");
	if (collector_life)
		json_str(out, NULL, "host");
	json_close_array(out);
	json_open_array(out, "type");
	json_str(out, NULL, type_of(event));
	if (detection && record_refused(event))
		json_str(out, NULL, "denied");
	if (collector_life)
		json_str(out, NULL, event->op == OP_START ? "start" : "end");
	json_close_array(out);
	mapping_text(out, "action", event, record_add_type);
	json_str(out, "outcome", outcomes[record_status(event)]);
	json_str(out, "reason", event->reason);
	json_int(out, "severity", severities[record_level(event)]);
	if (event->risk.set)
		json_milli(out, "risk_score", event->risk.value);
	json_str(out, "module", "cgwarden");
	json_str(out, "dataset", "cgwarden.events");
	json_close(out);
}

/* One member that holds one string: "host": {"name": value}. */
static void write_nested(struct buf *out, const char *object, const char *key, const char *value)
{
	if (!value)
		return;
	json_open(out, object);
	json_str(out, key, value);
	json_close(out);
}

/* A dot in a label's name would make an object of it, which can clash with another label. */
static void write_labels(struct buf *out, struct strlist labels)
{
	AUTO(buf_free) struct buf flat = { 0 };

	STRLIST_EACH(label, labels) {
		size_t len = strcspn(label, "=");
		AUTO(free) char *name = xstrndup(label, len);

		for (char *at = name; (at = strpbrk(at, ".*\\ "));)
			*at = '_';
		if (!len || strlist_value(strlist_of(&flat), name))
			continue;
		buf_add_str(&flat, name);
		strlist_add(&flat, label + len);
	}
	if (flat.len)
		json_pairs(out, "labels", strlist_of(&flat));
}

static void write_sandbox(struct buf *out, const struct sandbox_info *sandbox)
{
	write_labels(out, sandbox->labels);
	json_open(out, "container");
	json_str(out, "id", sandbox->container.id ?: sandbox->id);
	json_str(out, "name", sandbox->name);
	json_str(out, "runtime", sandbox->container.runtime);
	write_nested(out, "image", "name", sandbox->container.image);
	json_close(out);
	if (!sandbox->container.pod)
		return;
	json_open(out, "orchestrator");
	json_str(out, "type", "kubernetes");
	json_str(out, "namespace", sandbox->container.namespace);
	write_nested(out, "resource", "name", sandbox->container.pod);
	json_close(out);
}

static void write_program(struct buf *out, const char *id, int64_t pid, const char *exe,
			  struct strlist argv)
{
	json_str(out, "entity_id", id);
	if (pid)
		json_int(out, "pid", pid);
	json_str(out, "executable", exe);
	json_str(out, "name", exe ? path_basename(exe) : NULL);
	if (!argv.len)
		return;
	json_list(out, "args", argv);
	json_int(out, "args_count", (int64_t)strlist_count(argv));
	mapping_command_line(out, "command_line", argv);
}

static void write_process(struct buf *out, const struct process *process)
{
	char uid[24];

	json_open(out, "process");
	write_program(out, process->id, process->pid, process->exe, process->argv);
	json_str(out, "working_directory", process->cwd);
	mapping_number(out, "exit_code", process->exit_code);
	if (process->parent.pid || process->parent.exe) {
		json_open(out, "parent");
		write_program(out, process->parent.id, process->parent.pid, process->parent.exe,
			      process->parent.argv);
		json_close(out);
	}
	json_close(out);
	if (!process->uid.set && !process->user)
		return;
	snprintf(uid, sizeof(uid), "%lld", (long long)process->uid.value);
	json_open(out, "user");
	json_str(out, "id", process->uid.set ? uid : NULL);
	json_str(out, "name", process->user);
	json_close(out);
}

static void write_file(struct buf *out, const struct event *event)
{
	const char *path = event->file.path, *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path, *dot = strrchr(name, '.');

	json_open(out, "file");
	json_str(out, "path", path);
	json_str(out, "name", name);
	if (slash)
		json_strn(out, "directory", path, MAX((size_t)(slash - path), 1));
	if (dot && dot != name && dot[1])
		json_str(out, "extension", dot + 1);
	if (event->file.directory == FLAG_TRUE)
		json_str(out, "type", "dir");
	if (streq(event->file.change, "symlink"))
		json_str(out, "target_path", event->file.from);
	json_str(out, "mode", event->file.mode);
	json_close(out);
}

static void write_network(struct buf *out, const struct event *event)
{
	bool listens = event->kind == KIND_LISTEN;
	int version = ip_version(event->net.ip);

	json_open(out, listens ? "server" : "destination");
	json_str(out, "address", event->net.host ?: event->net.ip ?: event->net.path);
	json_str(out, "ip", version ? event->net.ip : NULL);
	mapping_number(out, "port", event->net.port);
	json_str(out, "domain", event->net.host);
	mapping_number(out, "bytes", event->usage.received_bytes);
	json_close(out);
	/* In ECS each side counts what it has sent. */
	if (event->usage.sent_bytes.set) {
		json_open(out, "source");
		mapping_number(out, "bytes", event->usage.sent_bytes);
		json_close(out);
	}
	json_open(out, "network");
	json_str(out, "direction", listens ? "ingress" : "egress");
	json_str(out, "transport", event->net.protocol);
	if (version)
		json_str(out, "type", version == 4 ? "ipv4" : "ipv6");
	json_close(out);
}

static void write_dns(struct buf *out, const struct event *event)
{
	json_open(out, "dns");
	json_str(out, "type", event->dns.answers.len ? "answer" : "query");
	write_nested(out, "question", "name", event->dns.name);
	if (event->dns.answers.len) {
		json_open_array(out, "resolved_ip");
		STRLIST_EACH(answer, event->dns.answers)
			json_str(out, NULL, ip_version(answer) ? answer : NULL);
		json_close_array(out);
	}
	json_close(out);
}

static void write_tool(struct buf *out, const struct tool_use *tool)
{
	json_open(out, "gen_ai");
	json_open(out, "tool");
	json_str(out, "name", tool->name);
	write_nested(out, "call", "id", tool->id);
	json_close(out);
	json_close(out);
}

static void add_once(struct buf *list, const char *item)
{
	if (item && *item && !strlist_has(strlist_of(list), item))
		strlist_add(list, item);
}

/* Where ECS has one value and a record has several, an array keeps each of them searchable. */
static void write_values(struct buf *out, const char *key, const struct buf *list, bool array)
{
	if (!list->len)
		return;
	if (array || strlist_count(strlist_of(list)) > 1)
		json_list(out, key, strlist_of(list));
	else
		json_str(out, key, list->data);
}

static void write_rules(struct buf *out, const struct event *event)
{
	AUTO(buf_free) struct buf ids = { 0 }, titles = { 0 }, messages = { 0 }, authors = { 0 };

	for (size_t i = 0; i < event->finding_count; i++) {
		add_once(&ids, event->findings[i].rule);
		add_once(&titles, event->findings[i].title);
		add_once(&messages, event->findings[i].message);
		add_once(&authors, event->findings[i].author);
	}
	json_open(out, "rule");
	write_values(out, "id", &ids, false);
	write_values(out, "name", &titles, false);
	write_values(out, "description", &messages, false);
	write_values(out, "author", &authors, true);
	json_close(out);
}

static void write_threat(struct buf *out, struct strlist tags)
{
	AUTO(buf_free) struct buf ids = { 0 }, names = { 0 }, techniques = { 0 }, subs = { 0 };
	struct attack attack;

	STRLIST_EACH(tag, tags) {
		if (!attack_parse(tag, &attack))
			continue;
		add_once(&ids, attack.tactic_id);
		add_once(&names, attack.tactic_name);
		add_once(&techniques, attack.technique);
		add_once(&subs, attack.sub_technique);
	}
	if (!ids.len && !techniques.len)
		return;
	json_open(out, "threat");
	json_str(out, "framework", "MITRE ATT&CK");
	if (ids.len) {
		json_open(out, "tactic");
		write_values(out, "id", &ids, true);
		write_values(out, "name", &names, true);
		json_close(out);
	}
	if (techniques.len) {
		json_open(out, "technique");
		write_values(out, "id", &techniques, true);
		if (subs.len) {
			json_open(out, "subtechnique");
			write_values(out, "id", &subs, true);
			json_close(out);
		}
		json_close(out);
	}
	json_close(out);
}

static void write_findings(struct buf *out, const struct event *event)
{
	AUTO(buf_free) struct buf tags = { 0 };

	for (size_t i = 0; i < event->finding_count; i++)
		STRLIST_EACH(tag, event->findings[i].tags)
			add_once(&tags, tag);
	write_rules(out, event);
	write_threat(out, strlist_of(&tags));
	write_values(out, "tags", &tags, true);
}

/* So that one search finds all that a person started, answered or granted. */
static void write_people(struct buf *out, const struct event *event)
{
	AUTO(buf_free) struct buf people = { 0 };

	add_once(&people, event->by);
	add_once(&people, event->grant.by);
	add_once(&people, event->sandbox ? event->sandbox->started_by : NULL);
	if (!people.len)
		return;
	json_open(out, "related");
	write_values(out, "user", &people, true);
	json_close(out);
}

void ecs_write(struct buf *out, const struct event *event)
{
	json_open(out, NULL);
	json_time(out, "@timestamp", event->time);
	mapping_text(out, "message", event, record_add_summary);
	write_nested(out, "ecs", "version", ECS_VERSION);
	json_raw(out, "agent", "{\"type\":\"cgwarden\",\"version\":\"" CGWARDEN_VERSION "\"}");
	write_nested(out, "host", "name", event->host);
	write_event(out, event);
	if (event->sandbox)
		write_sandbox(out, event->sandbox);
	if (event->process)
		write_process(out, event->process);
	else
		write_nested(out, "user", "name", event->by);
	if (event->file.path)
		write_file(out, event);
	if (event->net.ip || event->net.path || event->net.host)
		write_network(out, event);
	if (event->dns.name)
		write_dns(out, event);
	if (event->tool.id)
		write_tool(out, &event->tool);
	if (event->finding_count)
		write_findings(out, event);
	write_people(out, event);
	remainder_write(out, &ecs_places, event);
	json_close(out);
}
