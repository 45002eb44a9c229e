#include "sandbox-hooks/run/question.h"

#include "common/base/text.h"
#include "common/protocol/message.h"
#include "common/record/stake.h"

#define LABEL_WIDTH 10
#define COLUMNS_MIN 30
#define FINDINGS_SHOWN 3
#define ANSWER_ROWS 2
#define ACTION_ROWS_MIN 3
#define INTENT_ROWS 2 /* for the prompt, and again for the tool call */
#define SMALL_ROWS 18 /* below this the answers go without their help */

enum fits {
	FITS_REQUEST = 1,
	FITS_FILE = 2,
	FITS_HOST = 4,
	FITS_SUSPENSION = 8,
};

static const struct answer {
	const char *words[5]; /* the first is shown */
	const char *help;
	unsigned int fits;
	enum message_type type;
	const char *scope, *duration;
} answers[] = {
	{ { "y", "yes", "a", "approve" },
	  "approve once",
	  FITS_REQUEST,
	  MESSAGE_APPROVE,
	  NULL,
	  NULL },
	{ { "n", "no", "d", "deny" }, "deny", FITS_REQUEST, MESSAGE_DENY, NULL, NULL },
	{ { "always" },
	  "allow this from now on",
	  FITS_REQUEST,
	  MESSAGE_APPROVE,
	  "action",
	  "sandbox" },
	{ { "dir" }, "allow this folder", FITS_FILE, MESSAGE_APPROVE, "dir", "sandbox" },
	{ { "host" }, "allow this host", FITS_HOST, MESSAGE_APPROVE, "host", "sandbox" },
	{ { "rule" },
	  "allow all under this rule",
	  FITS_REQUEST,
	  MESSAGE_APPROVE,
	  "rule",
	  "sandbox" },
	{ { "resume" }, "let it go on", FITS_SUSPENSION, MESSAGE_RESUME, NULL, NULL },
	{ { "kill" }, "end the sandbox", FITS_REQUEST | FITS_SUSPENSION, MESSAGE_KILL, NULL, NULL },
};

/* Text is laid out in bytes, which never take more columns than there are of them. */
struct page {
	struct buf *out;
	struct arena arena;
	size_t width; /* of a value */
	int rows; /* used */
};

static void record_parse(struct arena *arena, const cJSON *record, struct event *event)
{
	if (event_from_value(arena, record, event, NULL))
		*event = (struct event){ 0 };
}

static size_t character_start(const char *text, size_t at)
{
	while (at && (text[at] & 0xc0) == 0x80)
		at--;
	return at;
}

static void page_row(struct page *page, const char *label, const char *text, size_t len)
{
	buf_printf(page->out, " \033[2m%-*s\033[0m%.*s\r\n", LABEL_WIDTH - 1, label, (int)len,
		   text);
	page->rows++;
}

/* Returns how much of the text it took. */
static size_t page_wrap(struct page *page, const char *label, const char *text, int rows)
{
	size_t at = 0, len = strlen(text);

	for (int row = 0; row < rows && at < len; row++) {
		size_t end =
			len - at <= page->width ? len : character_start(text, at + page->width);

		page_row(page, row ? "" : label, text + at, end - at);
		at = end;
	}
	return at;
}

/* What does not fit loses its middle, and says so: padding must not hide the end of a command. */
static void page_field(struct page *page, const char *label, const char *raw, int rows)
{
	AUTO(buf_free) struct buf text = { 0 };
	size_t sure = page->width - 3, head, tail; /* a row may break before a wide character */
	const char *note;

	if (!raw || !*raw)
		return;
	text_add_visible(&text, raw, strlen(raw));
	if (text.len <= sure * rows) {
		page_wrap(page, label, text.data, rows);
	} else if (rows < 3) {
		head = character_start(text.data, sure * rows / 2 - 4);
		tail = character_start(text.data, text.len - head + 3);
		note = arena_printf(&page->arena, "%.*s ... %s", (int)head, text.data,
				    text.data + tail);
		page_wrap(page, label, note, rows);
	} else {
		head = page_wrap(page, label, text.data, rows / 2);
		tail = MAX(head,
			   character_start(text.data, text.len - (sure - 3) * ((rows - 1) / 2)));
		note = arena_printf(&page->arena,
				    "[%zu bytes not shown: see cgwarden pending --json]",
				    tail - head);
		page_wrap(page, "", note, 1);
		page_wrap(page, "", text.data + tail, (rows - 1) / 2);
	}
}

static void page_gap(struct page *page)
{
	buf_add_str(page->out, "\r\n");
	page->rows++;
}

static void page_title(struct page *page, const char *what, const struct question *question)
{
	AUTO(buf_free) struct buf title = { 0 };

	buf_printf(&title, " cgwarden: %s ", what);
	text_add_visible(&title, question->sandbox_name, strlen(question->sandbox_name));
	if (question->others)
		buf_printf(&title, " (%zu more waiting)", question->others);
	buf_printf(page->out, "\033[1;7m%.*s \033[0m\r\n",
		   (int)character_start(title.data, MIN(title.len, page->width + LABEL_WIDTH - 1)),
		   title.data);
	page->rows++;
	page_gap(page);
}

static const char *described(struct arena *arena, const struct event *event)
{
	AUTO(buf_free) struct buf text = { 0 };

	event_describe(&text, event);
	return arena_printf(arena, "%s %s", kind_names[event->kind], buf_str(&text));
}

static const char *ancestry(struct arena *arena, const struct process *process)
{
	const char *line =
		arena_printf(arena, "%s (pid %lld%s%s)", process->exe ? process->exe : "?",
			     (long long)process->pid, process->user ? ", " : "",
			     process->user ? process->user : "");

	STRLIST_EACH(ancestor, process->ancestors)
		line = arena_printf(arena, "%s > %s", path_basename(ancestor), line);
	return line;
}

static void draw_findings(struct page *page, const struct event *event)
{
	size_t shown = 0;

	/* The strictest first: that is the one which holds the call. */
	for (int action = ACTION_COUNT - 1; action >= 0; action--) {
		for (size_t i = 0; i < event->finding_count && shown < FINDINGS_SHOWN; i++) {
			const struct finding *finding = &event->findings[i];

			if ((int)finding->action != action)
				continue;
			page_field(page, "Rule",
				   arena_printf(&page->arena, "%s (%s)",
						finding->title ? finding->title : finding->rule,
						level_names[finding->level]),
				   1);
			if (!shown++)
				page_field(page, "", finding->message, 2);
		}
	}
}

static void draw_caller(struct page *page, const struct process *process)
{
	if (!process)
		return;
	page_field(page, "Process", ancestry(&page->arena, process), 2);
	page_field(page, "Folder", process->cwd, 1);
}

static void draw_stake(struct page *page, const struct event *event)
{
	AUTO(buf_free) struct buf text = { 0 };

	stake_describe(&text, event);
	page_field(page, "At stake", text.data, 2);
}

static void draw_ungated(struct page *page, const struct event *event)
{
	if (!event->gate)
		page_field(page, "Note", "No gate held this: it has happened. Denying suspends.",
			   1);
}

/* For a small terminal: the most telling first, in at most that many rows. */
static void draw_facts_cut(struct page *page, const struct event *event, int rows)
{
	int before = page->rows;
	size_t end = page->out->len;

	draw_ungated(page, event);
	draw_findings(page, event);
	draw_stake(page, event);
	draw_caller(page, event->process);
	rows = MIN(MAX(rows, 0), page->rows - before);
	for (int row = 0; row < rows; row++)
		end += strcspn(page->out->data + end, "\n") + 1;
	buf_truncate(page->out, end);
	page->rows = before + rows;
}

static void draw_facts(struct page *page, const cJSON *request, const struct event *event)
{
	AUTO(buf_free) struct buf text = { 0 };
	const char *expires = json_get_str(request, "expires");
	int64_t deadline;

	draw_stake(page, event);
	draw_caller(page, event->process);
	draw_findings(page, event);
	buf_printf(&text, "%lld", (long long)(event->risk.value + 500) / 1000);
	page_field(page, "Risk", text.data, 1);

	buf_truncate(&text, 0);
	buf_printf(&text, "%s", json_get_str(request, "id"));
	if (expires && time_parse(expires, &deadline) == 0) {
		int64_t left = MAX(deadline - clock_wall_ns(), 0) + NS_PER_SEC / 2;

		buf_add_str(&text, ", refused if unanswered for ");
		duration_format(&text, left - left % NS_PER_SEC);
	}
	page_field(page, "Request", text.data, 1);
	draw_ungated(page, event);
}

static void draw_recent(struct page *page, const cJSON *request, int rows)
{
	const cJSON *recent = json_get(request, "recent"), *record;
	int skipped = cJSON_GetArraySize(recent) - rows;
	const char *label = "Before";

	cJSON_ArrayForEach(record, recent) {
		struct event event;

		if (skipped-- > 0)
			continue;
		record_parse(&page->arena, record, &event);
		page_field(page, label, described(&page->arena, &event), 1);
		label = "";
	}
}

static unsigned int question_fits(const struct question *question)
{
	const cJSON *event = json_get(question->request, "event");

	if (!question->request)
		return FITS_SUSPENSION;
	return FITS_REQUEST | (json_get(event, "file") ? FITS_FILE : 0) |
	       (json_get(json_get(event, "net"), "ip") ? FITS_HOST : 0);
}

static bool answer_is_offered(const struct answer *answer, const struct question *question)
{
	bool releases = message_info[answer->type].loosens;

	return answer->fits & question_fits(question) && !(releases && question->may_only_refuse);
}

static void draw_answers(struct page *page, const struct question *question, bool brief)
{
	size_t used = 0;

	page_gap(page);
	if (question->may_only_refuse)
		page_field(page, "Note", "Only an administrator can let this go on.", 1);
	for (size_t i = 0; i < ARRAY_SIZE(answers); i++) {
		const struct answer *answer = &answers[i];
		const char *help = brief ? "" : arena_printf(&page->arena, ": %s", answer->help);
		size_t len = strlen(answer->words[0]) + strlen(help) + 3;

		if (!answer_is_offered(answer, question))
			continue;
		if (used && used + len > page->width + LABEL_WIDTH) {
			page_gap(page);
			used = 0;
		}
		buf_printf(page->out, " \033[1m%s\033[0m%s  ", answer->words[0], help);
		used += len;
	}
	page_gap(page);
}

/* In at most that many rows. The agent is free to lie here, so it takes none from the action. */
static void draw_intent(struct page *page, const cJSON *request, int rows)
{
	struct tool_use intent = request_intent(request);
	AUTO(buf_free) struct buf call = { 0 };
	int each = MIN(rows / 2, INTENT_ROWS);

	if (each < 1)
		return;
	tool_describe(&call, &intent);
	page_field(page, "Prompt", intent.text, each);
	page_field(page, "Tool", call.data, each);
}

static void draw_request(struct page *page, const cJSON *request, int rows)
{
	AUTO(buf_free) struct buf facts = { 0 }, action = { 0 };
	AUTO(buf_free) struct buf tally = { 0 };
	struct buf *out = page->out;
	struct event event;
	int before;

	if (request_tally(request, &tally))
		page_field(page, "Needs", tally.data, 1);
	before = page->rows;

	/* The facts are measured first, since the action gets the rows that they leave. */
	record_parse(&page->arena, json_get(request, "event"), &event);
	page->out = &facts;
	draw_facts(page, request, &event);
	if (page->rows + ACTION_ROWS_MIN > rows) {
		buf_truncate(&facts, 0);
		page->rows = before;
		draw_facts_cut(page, &event, rows - before - ACTION_ROWS_MIN);
	}
	page->out = &action;
	page_field(page, "Action", described(&page->arena, &event),
		   MAX(rows - page->rows - 3, ACTION_ROWS_MIN));
	page->out = out;
	draw_intent(page, request, rows - page->rows);
	buf_add(out, action.data, action.len);
	buf_add(out, facts.data, facts.len);
	draw_recent(page, request, rows - page->rows);
}

void question_draw(const struct question *question, int rows, int columns, struct buf *out)
{
	struct page page = { .width = MAX(columns, COLUMNS_MIN) - LABEL_WIDTH - 1 };
	AUTO(buf_free) struct buf choices = { 0 };

	page.out = &choices;
	draw_answers(&page, question, rows < SMALL_ROWS);
	page.out = out;
	if (question->request) {
		page_title(&page, "approval needed in", question);
		draw_request(&page, question->request, rows - ANSWER_ROWS);
	} else {
		page_title(&page, "suspended", question);
		page_field(&page, "Why", question->suspension, 6);
	}
	buf_add(out, choices.data, choices.len);
	arena_free(&page.arena);
}

bool question_answer(const struct question *question, const char *line, const char *by,
		     struct buf *request)
{
	const char *start = line + strspn(line, " "), *reason = start + strcspn(start, " ,:");
	AUTO(free) char *word = xstrndup(start, reason - start);

	reason += strspn(reason, " ,:");
	for (const struct answer *answer = answers; answer < answers + ARRAY_SIZE(answers);
	     answer++) {
		struct message message = { .type = answer->type,
					   .scope = answer->scope,
					   .duration = answer->duration,
					   .reason = *reason ? reason : NULL,
					   .by = by };

		if (!answer_is_offered(answer, question) || word_index(word, answer->words) < 0)
			continue;
		if (question->request && answer->type != MESSAGE_KILL)
			message.id = json_get_str(question->request, "id");
		else
			message.sandbox = question->sandbox_id;
		message_encode(request, &message);
		return true;
	}
	return false;
}

bool request_tally(const cJSON *request, struct buf *out)
{
	const cJSON *approvers = json_get(request, "approvers"), *approver;
	int64_t needed = json_get_int(request, "needed", 0);

	if (!needed)
		return false;
	buf_printf(out, "%lld different people to approve", (long long)needed);
	cJSON_ArrayForEach(approver, approvers)
		buf_printf(out, "%s%s", approver == approvers->child ? "; so far " : ", ",
			   cJSON_IsString(approver) ? approver->valuestring : "");
	return true;
}

void request_summarise(const cJSON *request, struct buf *out)
{
	AUTO(arena_free) struct arena arena = { 0 };
	const struct finding *strictest = NULL;
	const char *action;
	struct event event;
	size_t len;

	record_parse(&arena, json_get(request, "event"), &event);
	action = described(&arena, &event);
	len = character_start(action, MIN(strlen(action), 200));
	buf_printf(out, "%.*s%s", (int)len, action, action[len] ? " ..." : "");
	for (size_t i = 0; i < event.finding_count; i++)
		if (!strictest || event.findings[i].action > strictest->action)
			strictest = &event.findings[i];
	buf_printf(out, " (%s, risk %lld)",
		   strictest && strictest->title ? strictest->title : "threshold",
		   (long long)(event.risk.value + 500) / 1000);
}
