/*
 * A Slack message. All that comes from a record goes into plain_text objects, in which Slack acts
 * on no markup, mention or link. The one piece of markup is our own link to the console.
 */
#include <ctype.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/record/stake.h"
#include "exporters/formats/mapping.h"

#define TEXT_MAX 2900 /* Slack takes 3,000 characters in a text object */
#define FINDINGS_SHOWN 10

/* Writes one line, with the three entities that Slack asks for, cut between characters. */
static void write_text(struct buf *out, const char *text)
{
	AUTO(buf_free) struct buf visible = { 0 }, escaped = { 0 };

	text_add_visible(&visible, text, strlen(text));
	for (const char *at = buf_str(&visible); *at; at++) {
		if (escaped.len >= TEXT_MAX && (*at & 0xc0) != 0x80) {
			buf_add_str(&escaped, " [cut]");
			break;
		}
		if (*at == '&' || *at == '<' || *at == '>')
			buf_add_str(&escaped, *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : "&gt;");
		else
			buf_add_char(&escaped, *at);
	}
	json_str(out, "text", buf_str(&escaped));
}

static void open_section(struct buf *out, const char *type)
{
	json_open(out, NULL);
	json_str(out, "type", "section");
	json_open(out, "text");
	json_str(out, "type", type);
}

/* Empties the line, for the next. */
static void write_line(struct buf *out, struct buf *line)
{
	if (!line->len)
		return;
	open_section(out, "plain_text");
	json_bool(out, "emoji", false);
	write_text(out, line->data);
	json_close(out);
	json_close(out);
	buf_truncate(line, 0);
}

static void write_link(struct buf *out, const char *console_url, const char *request)
{
	AUTO(buf_free) struct buf link = { 0 };

	buf_printf(&link, "<%s/#/requests/", console_url);
	for (const unsigned char *at = (const unsigned char *)request; *at; at++)
		buf_printf(&link, isalnum(*at) || *at == '-' ? "%c" : "%%%02X", *at);
	buf_add_str(&link, "|Approve or deny in the console>");
	open_section(out, "mrkdwn");
	json_str(out, "text", link.data);
	json_close(out);
	json_close(out);
}

static void add_headline(struct buf *line, const struct event *event)
{
	if (event->op == OP_REQUEST)
		buf_add_str(line, "Approval needed");
	else if (event->finding_count)
		buf_printf(line, "Finding (%s)", level_names[record_level(event)]);
	else
		record_add_type(line, event);
	if (event->sandbox && event->sandbox->name)
		buf_printf(line, " in sandbox %s", event->sandbox->name);
	if (event->host)
		buf_printf(line, " on %s", event->host);
}

static void write_intent(struct buf *out, const struct event *request, const struct event *held)
{
	AUTO(buf_free) struct buf line = { 0 };

	if (request->tool.text)
		buf_printf(&line, "Prompt: %s", request->tool.text);
	write_line(out, &line);
	if (request->tool.name && held->kind != KIND_TOOL) {
		buf_add_str(&line, "Tool call: ");
		tool_describe(&line, &request->tool);
	}
	write_line(out, &line);
}

static void write_call(struct buf *out, const struct event *call)
{
	AUTO(buf_free) struct buf line = { 0 }, stake = { 0 };

	event_describe(&line, call);
	write_line(out, &line);
	stake_describe(&stake, call);
	if (stake.len)
		buf_printf(&line, "At stake: %s", stake.data);
	write_line(out, &line);
	for (size_t i = 0; i < MIN(call->finding_count, FINDINGS_SHOWN); i++) {
		const struct finding *finding = &call->findings[i];

		buf_printf(&line, "%s (%s; rule %s", finding->title ?: "",
			   level_names[finding->level], finding->rule ?: "");
		if (finding->author)
			buf_printf(&line, " by %s", finding->author);
		buf_printf(&line, ") %s", finding->message ?: "");
		write_line(out, &line);
	}
	if (call->action)
		buf_printf(&line, "Action: %s%s. Risk: %lld.", action_names[call->action],
			   call->enforced == FLAG_FALSE ? " (not enforced)" : "",
			   (long long)(call->risk.value / 1000));
	write_line(out, &line);
}

void slack_write(struct buf *out, const struct event *event, const char *console_url)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(buf_free) struct buf line = { 0 };
	const char *request = event->op == OP_REQUEST ? event->request : NULL;
	struct event held = { 0 };
	bool holds = event->event &&
		     !event_from_json(&arena, event->event, strlen(event->event), &held, NULL);

	add_headline(&line, event);
	json_open(out, NULL);
	write_text(out, buf_str(&line));
	json_bool(out, "mrkdwn", false);
	json_bool(out, "unfurl_links", false);
	json_bool(out, "unfurl_media", false);
	json_open_array(out, "blocks");
	write_line(out, &line);
	if (holds)
		write_intent(out, event, &held);
	write_call(out, holds ? &held : event);
	if (request && console_url)
		write_link(out, console_url, request);
	if (request)
		buf_printf(&line, "On the host: cgwarden approve %s", request);
	else if (event->id)
		buf_printf(&line, "Record %s", event->id);
	write_line(out, &line);
	json_close_array(out);
	json_close(out);
}
