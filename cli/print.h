/*
 * Records on standard output: a line each, aligned for people and coloured on a terminal, or in a
 * format for programs. Output is buffered; on a terminal it goes out line by line.
 */
#pragma once

#include "analysis/outcome.h"
#include "cli/command.h"
#include "exporters/format.h"

enum colour {
	COLOUR_NONE,
	COLOUR_DIM,
	COLOUR_BOLD,
	COLOUR_RED,
	COLOUR_GREEN,
	COLOUR_YELLOW,
	COLOUR_CYAN,
};

struct printer {
	const struct format *format; /* NULL: for people */
	bool colour, terminal;
	struct buf out; /* callers may add whole lines of their own */
	struct buf scratch;
	struct outcomes outcomes; /* of the calls so far, for the lines of their answers */
	int failure;
};

/* With --json, the format is native. */
void printer_init(struct printer *printer, const struct cli *cli);
void printer_record(struct printer *printer, const struct event *event);
/* For people: a line of text, made safe for the terminal. */
PRINTF(3, 4) void printer_line(struct printer *printer, enum colour colour, const char *fmt, ...);
/* False once nothing more can be written. */
bool printer_flush(struct printer *printer);
/* Flushes and frees. Returns the exit code, after saying why if it is not 0. */
int printer_finish(struct printer *printer);

/*
 * For other layouts than printer_record()'s. printer_follow() takes each record in order, and
 * returns the call that it is about, or NULL. The others add parts of a line: text in a colour, and
 * the record from its kind on.
 */
struct call_outcome *printer_follow(struct printer *printer, const struct event *event);
void printer_add(struct printer *printer, enum colour colour, const char *text);
void printer_add_event(struct printer *printer, const struct event *event,
		       const struct call_outcome *call, bool with_kind);
void printer_end_line(struct printer *printer);
