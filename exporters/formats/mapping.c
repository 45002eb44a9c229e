#include "exporters/formats/mapping.h"

#include <stdio.h>
#include <strings.h>

#include "common/base/text.h"
#include "common/linux/ip.h"

#define DIGITS "0123456789"

/* Sigma writes a tactic's name in lower case, with hyphens or underscores between its words. */
static const struct {
	const char *id, *name;
} tactics[] = {
	{ "TA0001", "Initial Access" },
	{ "TA0002", "Execution" },
	{ "TA0003", "Persistence" },
	{ "TA0004", "Privilege Escalation" },
	{ "TA0005", "Defense Evasion" },
	{ "TA0006", "Credential Access" },
	{ "TA0007", "Discovery" },
	{ "TA0008", "Lateral Movement" },
	{ "TA0009", "Collection" },
	{ "TA0010", "Exfiltration" },
	{ "TA0011", "Command and Control" },
	{ "TA0040", "Impact" },
	{ "TA0042", "Resource Development" },
	{ "TA0043", "Reconnaissance" },
	{ "TA0005", "Stealth" },
	{ "TA0112", "Defense Impairment" },
};

static int finding_rank(const struct finding *finding)
{
	return (int)finding->level + (finding->shadow == FLAG_TRUE ? 0 : LEVEL_COUNT);
}

const struct finding *record_top_finding(const struct event *event)
{
	const struct finding *top = NULL;

	for (size_t i = 0; i < event->finding_count; i++)
		if (!top || finding_rank(&event->findings[i]) > finding_rank(top))
			top = &event->findings[i];
	return top;
}

enum level record_level(const struct event *event)
{
	const struct finding *top = record_top_finding(event);

	if (top && top->level > LEVEL_NONE && top->level < LEVEL_COUNT)
		return top->level;
	if (event->op == OP_REJECT || event->op == OP_REFREEZE)
		return LEVEL_HIGH;
	if (event->kind == KIND_GAP || event->op == OP_REQUEST || event->action >= ACTION_PAUSE ||
	    event->state >= STATE_PAUSED)
		return LEVEL_MEDIUM;
	/* While the collector is away, nothing is recorded and gated calls wait. */
	if (event->kind == KIND_CONFIG && event->op == OP_START && event->detail &&
	    strstr(event->detail, "\"clean_stop\":false"))
		return LEVEL_MEDIUM;
	if (event->op == OP_SKIP)
		return LEVEL_LOW;
	return LEVEL_INFORMATIONAL;
}

enum action record_action(const struct event *event)
{
	return event->enforced == FLAG_FALSE ? MIN(event->action, ACTION_ALERT) : event->action;
}

bool record_refused(const struct event *event)
{
	if (event->kind == KIND_RESULT)
		return event->reason != NULL;
	return event->gate != GATE_NONE && !event->result && record_action(event) >= ACTION_DENY;
}

bool record_objects_too_late(const struct event *event)
{
	return kind_info[event->kind].is_call && event->result &&
	       record_action(event) >= ACTION_PAUSE;
}

bool record_is_rescored(const struct event *event)
{
	return kind_info[event->kind].is_activity && event->enforced == FLAG_FALSE && event->id &&
	       strstr(event->id, RESCORED_INFIX);
}

enum call_status record_status(const struct event *event)
{
	if (record_refused(event))
		return CALL_STATUS_FAILURE;
	if (event->kind == KIND_SNAPSHOT)
		return event->op == OP_SKIP ? CALL_STATUS_FAILURE : CALL_STATUS_SUCCESS;
	/* A connect that does not block returns these two while it is under way. */
	if (!event->result || streq(event->result, "EINPROGRESS") ||
	    streq(event->result, "EALREADY"))
		return CALL_STATUS_UNKNOWN;
	return streq(event->result, "ok") ? CALL_STATUS_SUCCESS : CALL_STATUS_FAILURE;
}

void record_add_type(struct buf *out, const struct event *event)
{
	buf_add_str(out, kind_names[event->kind]);
	if (event->op) {
		buf_add_char(out, '-');
		buf_add_str(out, op_names[event->op]);
	}
}

void record_add_summary(struct buf *out, const struct event *event)
{
	const struct finding *top = record_top_finding(event);

	if (record_is_rescored(event))
		buf_add_str(out, "Rescored, not enforced: ");
	buf_add_str(out, top && top->title ? top->title : kind_names[event->kind]);
	buf_add_str(out, ": ");
	event_describe(out, event);
	if (record_objects_too_late(event))
		buf_add_str(out, " (not held: it was already over)");
	if (event->grant.by) {
		buf_add_str(out, " (granted by ");
		text_add_visible(out, event->grant.by, strlen(event->grant.by));
		buf_add_char(out, ')');
	}
}

int ip_version(const char *ip)
{
	uint8_t address[IP_BYTES];

	return ip ? ip_parse(ip, address) : 0;
}

void mapping_text(struct buf *out, const char *key, const struct event *event,
		  void (*add)(struct buf *out, const struct event *event))
{
	AUTO(buf_free) struct buf text = { 0 };

	add(&text, event);
	json_strn(out, key, buf_str(&text), text.len);
}

void mapping_command_line(struct buf *out, const char *key, struct strlist argv)
{
	AUTO(buf_free) struct buf text = { 0 };

	if (!argv.len)
		return;
	strlist_join(&text, argv, ' ');
	json_strn(out, key, buf_str(&text), text.len);
}

void mapping_number(struct buf *out, const char *key, struct opt number)
{
	if (number.set)
		json_int(out, key, number.value);
}

static bool technique_parse(const char *name, struct attack *attack)
{
	if ((name[0] != 't' && name[0] != 'T') || strspn(name + 1, DIGITS) != 4)
		return false;

	const char *rest = name + 5;

	if (*rest && (*rest != '.' || strspn(rest + 1, DIGITS) != 3 || rest[4]))
		return false;
	snprintf(attack->technique, sizeof(attack->technique), "T%.4s", name + 1);
	if (*rest)
		snprintf(attack->sub_technique, sizeof(attack->sub_technique), "T%.8s", name + 1);
	return true;
}

bool attack_parse(const char *tag, struct attack *attack)
{
	const char *name = skip_prefix(tag, "attack.");
	char words[32];

	*attack = (struct attack){ 0 };
	if (!name)
		return false;
	if (technique_parse(name, attack))
		return true;
	snprintf(words, sizeof(words), "%s", name);
	for (char *at = words; (at = strpbrk(at, "-_"));)
		*at = ' ';
	for (size_t i = 0; i < ARRAY_SIZE(tactics); i++) {
		if (!strcasecmp(words, tactics[i].name) || !strcasecmp(words, tactics[i].id)) {
			attack->tactic_id = tactics[i].id;
			attack->tactic_name = tactics[i].name;
			return true;
		}
	}
	return false;
}
