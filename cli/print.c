#include "cli/print.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define FLUSH_AT (64 << 10)
#define TIME_WIDTH 23
#define SANDBOX_WIDTH 12
#define PID_WIDTH 7
#define PROGRAM_WIDTH 10
#define KIND_WIDTH 9

static const char *const escapes[] = {
	[COLOUR_DIM] = "\033[2m",    [COLOUR_BOLD] = "\033[1m",	   [COLOUR_RED] = "\033[31m",
	[COLOUR_GREEN] = "\033[32m", [COLOUR_YELLOW] = "\033[33m", [COLOUR_CYAN] = "\033[36m",
};

void printer_init(struct printer *printer, const struct cli *cli)
{
	*printer = (struct printer){
		.colour = cli_colour(STDOUT_FILENO),
		.terminal = isatty(STDOUT_FILENO),
	};
	if (cli_flag(cli, "json"))
		format_find("native", &printer->format, NULL);
}

bool printer_flush(struct printer *printer)
{
	if (!printer->failure && printer->out.len)
		printer->failure = fd_write_all(STDOUT_FILENO, printer->out.data, printer->out.len);
	buf_truncate(&printer->out, 0);
	return !printer->failure;
}

int printer_finish(struct printer *printer)
{
	printer_flush(printer);
	buf_free(&printer->out);
	buf_free(&printer->scratch);
	outcomes_free(&printer->outcomes);
	/* A reader that has seen enough, such as head, is no failure. */
	if (!printer->failure || printer->failure == -EPIPE)
		return EXIT_SUCCESS;
	log_line("cannot write the output: %s", strerror(-printer->failure));
	return EXIT_FAILURE;
}

void printer_end_line(struct printer *printer)
{
	buf_add_char(&printer->out, '\n');
	if (printer->terminal || printer->out.len >= FLUSH_AT)
		printer_flush(printer);
}

static void colour_on(struct printer *printer, enum colour colour)
{
	if (printer->colour && colour)
		buf_add_str(&printer->out, escapes[colour]);
}

static void colour_off(struct printer *printer, enum colour colour)
{
	if (printer->colour && colour)
		buf_add_str(&printer->out, "\033[0m");
}

/* Pads to width, counting a character of any length as one column. */
static void add_column(struct printer *printer, enum colour colour, const char *text, size_t width)
{
	struct buf *out = &printer->out;
	size_t columns = 0;

	colour_on(printer, colour);
	size_t start = out->len;

	text_add_visible(out, text, strlen(text));
	for (size_t i = start; width && i < out->len; i++)
		columns += (out->data[i] & 0xc0) != 0x80;
	colour_off(printer, colour);
	for (; columns < width; columns++)
		buf_add_char(out, ' ');
	if (width)
		buf_add_char(out, ' ');
}

void printer_add(struct printer *printer, enum colour colour, const char *text)
{
	add_column(printer, colour, text, 0);
}

void printer_line(struct printer *printer, enum colour colour, const char *fmt, ...)
{
	AUTO(free) char *text = NULL;
	va_list args;

	va_start(args, fmt);
	if (vasprintf(&text, fmt, args) < 0)
		abort();
	va_end(args);
	printer_add(printer, colour, text);
	printer_end_line(printer);
}

static enum colour kind_colour(enum kind kind)
{
	if (kind == KIND_GAP)
		return COLOUR_RED;
	if (kind == KIND_SANDBOX || kind == KIND_APPROVAL)
		return COLOUR_CYAN;
	return kind == KIND_EXEC ? COLOUR_BOLD : COLOUR_NONE;
}

static void add_finding(struct printer *printer, const struct finding *finding)
{
	const char *names[] = { finding->title, finding->name, finding->rule, "unnamed" };
	enum colour colour = finding->level >= LEVEL_HIGH ? COLOUR_RED : COLOUR_YELLOW;
	struct buf *text = &printer->scratch;
	size_t name = 0;

	while (!names[name])
		name++;
	buf_truncate(text, 0);
	buf_printf(text, "  [%s: %s%s]", level_names[finding->level], names[name],
		   finding->shadow == FLAG_TRUE ? ", shadow" : "");
	printer_add(printer, colour, text->data);
}

static void add_decision(struct printer *printer, const struct event *event)
{
	struct buf *text = &printer->scratch;

	for (size_t i = 0; i < event->finding_count; i++)
		add_finding(printer, &event->findings[i]);
	if (!event->action)
		return;
	buf_truncate(text, 0);
	buf_printf(text, " %s%s", event->enforced == FLAG_FALSE ? "would " : "",
		   action_names[event->action]);
	if (event->risk.set)
		buf_printf(text, ", risk %.0f", (double)event->risk.value / 1000);
	printer_add(printer, event->action > ACTION_ALERT ? COLOUR_BOLD : COLOUR_NONE, text->data);
}

struct call_outcome *printer_follow(struct printer *printer, const struct event *event)
{
	struct call_outcome *call = outcomes_add(&printer->outcomes, event);
	AUTO(arena_free) struct arena arena = { 0 };
	struct event held;

	/* A filter may have left the call out, but its request has a copy. */
	if (call || event->op != OP_REQUEST || !event->event ||
	    event_from_json(&arena, event->event, strlen(event->event), &held, NULL))
		return call;
	outcomes_add(&printer->outcomes, &held);
	return outcomes_add(&printer->outcomes, event);
}

/* Where the words "pause" and "deny" alone would suggest that a call was stopped, or was not. */
static void add_outcome(struct printer *printer, const struct event *event,
			const struct call_outcome *call)
{
	bool answers = event->kind == KIND_APPROVAL && op_info[event->op].answers;
	bool objects = kind_info[event->kind].is_call && event->action >= ACTION_PAUSE &&
		       event->enforced != FLAG_FALSE;
	struct buf *text = &printer->scratch;

	buf_truncate(text, 0);
	if (event->grant.request) {
		buf_printf(text, "  (granted by %s in %s)", event->grant.by ?: "an approver",
			   event->grant.request);
	} else if (objects && outcome_of_record(event) == OUTCOME_DONE) {
		buf_add_str(text, "  (it had already happened)");
	} else if (answers && call && call->afterwards) {
		buf_add_str(text, "  (");
		outcome_describe(text, call);
		buf_add_char(text, ')');
	}
	if (text->len)
		printer_add(printer, COLOUR_CYAN, text->data);
}

void printer_add_event(struct printer *printer, const struct event *event,
		       const struct call_outcome *call, bool with_kind)
{
	if (with_kind)
		add_column(printer, kind_colour(event->kind), kind_names[event->kind], KIND_WIDTH);
	event_describe(&printer->out, event);
	if (event->result && !streq(event->result, "ok")) {
		buf_add_str(&printer->out, "  ");
		printer_add(printer, event->kind == KIND_RESULT ? COLOUR_RED : COLOUR_DIM,
			    event->result);
	}
	add_decision(printer, event);
	add_outcome(printer, event, call);
}

static void add_time(struct printer *printer, int64_t time)
{
	char text[TIME_TEXT_SIZE] = "-";

	if (time) {
		time_format(text, time);
		text[sizeof("2026-12-25") - 1] = ' ';
		text[TIME_WIDTH] = '\0';
	}
	add_column(printer, COLOUR_DIM, text, TIME_WIDTH);
}

static const char *sandbox_label(const struct sandbox_info *sandbox)
{
	if (sandbox && sandbox->name)
		return sandbox->name;
	return sandbox && sandbox->id ? sandbox->id : "-";
}

static void add_process(struct printer *printer, const struct process *process)
{
	struct buf *text = &printer->scratch;
	const char *program = process ? process->exe : NULL;

	buf_truncate(text, 0);
	if (process && process->pid)
		buf_add_int(text, process->pid);
	add_column(printer, COLOUR_DIM, text->len ? text->data : "-", PID_WIDTH);
	add_column(printer, COLOUR_NONE, program ? path_basename(program) : "-", PROGRAM_WIDTH);
}

void printer_record(struct printer *printer, const struct event *event)
{
	if (printer->format) {
		printer->format->write(&printer->out, event);
	} else {
		add_time(printer, event->time);
		add_column(printer, COLOUR_NONE, sandbox_label(event->sandbox), SANDBOX_WIDTH);
		add_process(printer, event->process);
		printer_add_event(printer, event, printer_follow(printer, event), true);
	}
	printer_end_line(printer);
}
