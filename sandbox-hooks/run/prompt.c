#include "sandbox-hooks/run/prompt.h"

#include <sys/ttydefaults.h>

#include "common/base/text.h"

#define SETTLE_NS                                                                      \
	(200 * NS_PER_MS) /* for the sandbox's last output, and the terminal's replies \
			   */
#define QUIET_NS NS_PER_SEC
#define LINE_MAX_BYTES 500
#define DELETE_KEY 0x7f

static void prompt_draw_line(struct prompt *prompt)
{
	AUTO(buf_free) struct buf out = { 0 };
	const char *line = buf_str(&prompt->line);
	int rows, columns;

	terminal_size(prompt->terminal, &rows, &columns);
	line += prompt->line.len - MIN(prompt->line.len, (size_t)MAX(columns - 12, 1));
	while ((*line & 0xc0) == 0x80)
		line++;
	buf_add_str(&out, "\r\033[K \033[1mAnswer:\033[0m ");
	text_add_visible(&out, line, strlen(line));
	terminal_write(prompt->terminal, &out);
}

void prompt_draw(struct prompt *prompt, const struct question *question)
{
	AUTO(buf_free) struct buf out = { 0 };
	int rows, columns;

	if (!question || !prompt->terminal->lent)
		return;
	terminal_size(prompt->terminal, &rows, &columns);
	buf_add_str(&out, "\033[H\033[J");
	question_draw(question, rows, columns, &out);
	buf_printf(&out, " \033[2m%.*s\033[0m\r\n", MAX(columns - 2, 1),
		   prompt->complaint.len ? prompt->complaint.data :
					   "Type one of these, a reason if you like, and Enter.");
	terminal_write(prompt->terminal, &out);
	prompt_draw_line(prompt);
}

void prompt_complain(struct prompt *prompt, const char *text)
{
	buf_truncate(&prompt->complaint, 0);
	text_add_visible(&prompt->complaint, text, strlen(text));
}

int64_t prompt_update(struct prompt *prompt, const struct question *question)
{
	struct terminal *terminal = prompt->terminal;
	const char *subject = NULL;
	int64_t show_at;

	if (question && terminal->in >= 0)
		subject = question->request ? json_get_str(question->request, "id") : "suspension";
	if (!streq(subject, prompt->subject)) {
		terminal_restore(terminal);
		free(prompt->subject);
		prompt->subject = xstrdup(subject);
		prompt->asked_at = clock_monotonic_ns();
		buf_truncate(&prompt->line, 0);
	}
	terminal->listening = subject;
	if (!subject || terminal->lent || !terminal_is_ours(terminal))
		return 0;
	show_at = MAX(prompt->asked_at + SETTLE_NS, prompt->typed_at + QUIET_NS);
	if (clock_monotonic_ns() < show_at)
		return show_at;
	terminal_lend(terminal);
	prompt_draw(prompt, question);
	return 0;
}

static void line_edit(struct buf *line, unsigned char key)
{
	size_t len = line->len;

	if (key == CTRL('u')) {
		len = 0;
	} else if (key == DELETE_KEY || key == CTRL('h')) {
		while (len && (line->data[--len] & 0xc0) == 0x80)
			;
	} else if (key >= ' ' && len < LINE_MAX_BYTES) {
		buf_add_char(line, (char)key);
		len++;
	}
	buf_truncate(line, len);
}

static bool prompt_submit(struct prompt *prompt, const struct question *question, const char *line,
			  const char *by, struct buf *request)
{
	bool answered = question_answer(question, line, by, request);

	prompt_complain(prompt, answered ? "" : "That is none of these. Type one, and Enter.");
	buf_truncate(&prompt->line, 0);
	if (!answered) {
		prompt_draw(prompt, question);
		return false;
	}
	/* Now, so that the command finds its terminal as it left it when it thaws. */
	prompt_update(prompt, NULL);
	return true;
}

bool prompt_keys(struct prompt *prompt, const struct question *question, const struct buf *keys,
		 const char *by, struct buf *request)
{
	bool shown = question && prompt->terminal->lent;
	/* A sequence that is cut short was the Escape key, and must not swallow what follows. */
	enum escape_state escape = ESCAPE_NONE;

	for (size_t i = 0; i < keys->len; i++) {
		unsigned char key = keys->data[i];
		enum escape_state was = escape;

		escape = escape_step(was, key);
		if (was != ESCAPE_NONE || escape != ESCAPE_NONE)
			continue;
		if (!shown)
			prompt->typed_at = clock_monotonic_ns();
		else if (key == CTRL('c'))
			return prompt_submit(prompt, question, "deny", by, request);
		else if (key == '\r' || key == '\n')
			return prompt_submit(prompt, question, buf_str(&prompt->line), by, request);
		else
			line_edit(&prompt->line, key);
	}
	if (shown && keys->len)
		prompt_draw_line(prompt);
	return false;
}

void prompt_free(struct prompt *prompt)
{
	free(prompt->subject);
	buf_free(&prompt->line);
	buf_free(&prompt->complaint);
}
