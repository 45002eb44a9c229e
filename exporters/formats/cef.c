/* ArcSight's Common Event Format, version 0. */
#include <pthread.h>
#include <stdio.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/record/field.h"
#include "exporters/formats/mapping.h"

/* Fields that are copied as they are. Where CEF has no key, one begins with the product's name. */
static struct own_key {
	const char *key, *field;
	struct field_path path;
} own_keys[] = {
	{ .key = "cgwardenAgent", .field = "sandbox.agent" },
	{ .key = "cgwardenStartedBy", .field = "sandbox.started_by" },
	{ .key = "cgwardenDescribedIn", .field = "described_in" },
	{ .key = "cgwardenCommand", .field = "process.command" },
	{ .key = "cgwardenPipeIn", .field = "process.pipe.in" },
	{ .key = "cgwardenPipeOut", .field = "process.pipe.out" },
	{ .key = "cgwardenFileNames", .field = "file.names" },
	{ .key = "dpid", .field = "net.peer.pid" },
	{ .key = "dproc", .field = "net.peer.exe" },
	{ .key = "cgwardenPeerInside", .field = "net.peer.inside" },
	{ .key = "cgwardenToolId", .field = "tool.id" },
	{ .key = "cgwardenToolName", .field = "tool.name" },
	{ .key = "cgwardenToolMarks", .field = "tool.marks" },
	{ .key = "cgwardenScope", .field = "scope" },
	{ .key = "cgwardenDuration", .field = "duration" },
	{ .key = "cgwardenGrantRequest", .field = "grant.request" },
	{ .key = "cgwardenGrantedBy", .field = "grant.by" },
	{ .key = "cgwardenEnforced", .field = "enforced" },
	{ .key = "cgwardenSnapshot", .field = "snapshot" },
	{ .key = "cgwardenSnapshotId", .field = "stored.id" },
	{ .key = "cgwardenSnapshotCause", .field = "stored.cause" },
	{ .key = "cgwardenSnapshotFiles", .field = "stored.files" },
	{ .key = "cgwardenSnapshotBytes", .field = "stored.bytes" },
	{ .key = "cgwardenSnapshotComplete", .field = "stored.complete" },
};

static const int severities[LEVEL_COUNT] = {
	[LEVEL_INFORMATIONAL] = 1, [LEVEL_LOW] = 3,	  [LEVEL_MEDIUM] = 5,
	[LEVEL_HIGH] = 8,	   [LEVEL_CRITICAL] = 10,
};

/*
 * The header escapes "\" and "|"; a value escapes "\", "=" and line ends. CEF has no escape for
 * other control characters or for bad UTF-8, so those become the text \xNN first.
 */
static void add_escaped(struct buf *out, const char *text, char special)
{
	AUTO(buf_free) struct buf visible = { 0 };

	while (*text) {
		size_t len = special == '=' ? strcspn(text, "\r\n") : strlen(text);

		buf_truncate(&visible, 0);
		text_add_visible(&visible, text, len);
		for (size_t i = 0; i < visible.len; i++) {
			if (visible.data[i] == '\\' || visible.data[i] == special)
				buf_add_char(out, '\\');
			buf_add_char(out, visible.data[i]);
		}
		text += len;
		if (*text)
			buf_add_str(out, *text++ == '\n' ? "\\n" : "\\r");
	}
}

static void add_value(struct buf *out, const char *key, const char *value)
{
	if (!value || !*value)
		return;
	buf_add_char(out, ' ');
	buf_add_str(out, key);
	buf_add_char(out, '=');
	add_escaped(out, value, '=');
}

static void add_number(struct buf *out, const char *key, struct opt number)
{
	if (number.set)
		buf_printf(out, " %s=%lld", key, (long long)number.value);
}

/* One of the slots that CEF leaves to the vendor, with the label that names it. */
static void add_custom(struct buf *out, const char *slot, const char *label, const char *value)
{
	if (!value || !*value)
		return;
	buf_printf(out, " %sLabel=%s", slot, label);
	add_value(out, slot, value);
}

static void add_header(struct buf *out, const struct event *event)
{
	const struct finding *top = record_top_finding(event);
	AUTO(buf_free) struct buf type = { 0 };

	record_add_type(&type, event);
	buf_add_str(out, "CEF:0|cgwarden|cgwarden|" CGWARDEN_VERSION "|");
	add_escaped(out, top && top->rule ? top->rule : buf_str(&type), '|');
	buf_add_char(out, '|');
	add_escaped(out, top && top->title ? top->title : buf_str(&type), '|');
	buf_printf(out, "|%d|rt=%lld", severities[record_level(event)],
		   (long long)(event->time / NS_PER_MS));
	add_value(out, "cat", buf_str(&type));
}

static void add_process(struct buf *out, const struct process *process)
{
	AUTO(buf_free) struct buf command = { 0 };

	strlist_join(&command, process->argv, ' ');
	add_number(out, "spid", (struct opt){ process->pid != 0, process->pid });
	add_value(out, "sproc", process->exe);
	add_number(out, "suid", process->uid);
	add_value(out, "suser", process->user);
	add_custom(out, "cs3", "commandLine", command.data);
	add_custom(out, "flexString1", "parent", process->parent.exe);
}

static void add_subject(struct buf *out, const struct event *event)
{
	add_value(out, "filePath", event->file.path ?: event->net.path);
	add_value(out, "fname", event->file.path ? path_basename(event->file.path) : NULL);
	add_value(out, "oldFilePath", event->file.from);
	add_value(out, "filePermission",
		  event->file.access ? access_names[event->file.access] : event->file.mode);
	if (ip_version(event->net.ip) == 4)
		add_value(out, "dst", event->net.ip);
	else if (ip_version(event->net.ip) == 6)
		add_custom(out, "c6a3", "Destination IPv6 Address", event->net.ip);
	add_number(out, "dpt", event->net.port);
	add_value(out, "dhost", event->net.host ?: event->dns.name);
	add_value(out, "proto", event->net.protocol);
	add_number(out, "in", event->usage.received_bytes);
	add_number(out, "out", event->usage.sent_bytes);
	add_number(out, "cnt", (struct opt){ event->count != 0, event->count });
}

static void add_item(struct buf *list, const char *item)
{
	if (item)
		buf_printf(list, "%s%s", list->len ? "," : "", item);
}

static void add_findings(struct buf *out, const struct event *event)
{
	AUTO(buf_free) struct buf rules = { 0 }, authors = { 0 }, tags = { 0 };

	for (size_t i = 0; i < event->finding_count; i++) {
		add_item(&rules, event->findings[i].rule);
		add_item(&authors, event->findings[i].author);
		STRLIST_EACH(tag, event->findings[i].tags)
			add_item(&tags, tag);
	}
	add_custom(out, "cs4", "rules", rules.data);
	add_custom(out, "cs5", "ruleAuthors", authors.data);
	add_custom(out, "cs6", "tags", tags.data);
}

static void own_keys_resolve(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(own_keys); i++)
		if (field_path_parse(own_keys[i].field, &own_keys[i].path, NULL))
			abort();
}

static void add_own_keys(struct buf *out, const struct event *event)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	AUTO(buf_free) struct buf values = { 0 }, joined = { 0 };

	pthread_once(&once, own_keys_resolve);
	for (size_t i = 0; i < ARRAY_SIZE(own_keys); i++) {
		buf_truncate(&values, 0);
		buf_truncate(&joined, 0);
		field_path_values(&own_keys[i].path, event, &values);
		strlist_join(&joined, strlist_of(&values), ',');
		add_value(out, own_keys[i].key, joined.data);
	}
}

/* A seal is of use only whole, and CEF has no field of its own left for it. */
static void summary_add_seal(struct buf *summary, const struct event *event)
{
	AUTO(cJSON_Delete) cJSON *detail = NULL;

	if (event->op == OP_SEAL && event->detail &&
	    !json_parse(event->detail, strlen(event->detail), &detail, NULL))
		buf_printf(summary, " %s", json_get_str(detail, "seal") ?: "");
}

void cef_write(struct buf *out, const struct event *event)
{
	enum action action = record_action(event);
	AUTO(buf_free) struct buf summary = { 0 };

	add_header(out, event);
	add_value(out, "externalId", event->id);
	add_value(out, "dvchost", event->host);
	add_value(out, "act", action ? action_names[action] : NULL);
	add_value(out, "outcome", event->result);
	add_value(out, "reason", event->reason);
	if (event->risk.set)
		buf_printf(out, " cfp1Label=risk cfp1=%.10g", (double)event->risk.value / 1000);
	if (event->sandbox) {
		add_custom(out, "cs1", "sandbox", event->sandbox->name);
		add_custom(out, "cs2", "sandboxId", event->sandbox->id);
	}
	add_custom(out, "flexString2", "ref", event->request ?: event->ref);
	add_findings(out, event);
	if (event->process)
		add_process(out, event->process);
	else
		add_value(out, "suser", event->by);
	add_subject(out, event);
	add_own_keys(out, event);
	record_add_summary(&summary, event);
	summary_add_seal(&summary, event);
	add_value(out, "msg", summary.data);
}
