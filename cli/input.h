/*
 * The records that a command reads: from its FILE operand, else from the state folder. Damage is
 * said on stderr and passed over, and long work shows its progress on a terminal.
 */
#pragma once

#include "cli/command.h"
#include "journal/reader.h"

/* It starts out zeroed. It shows only after a second, and only if stderr is a terminal. */
struct progress {
	int64_t next; /* when to draw */
	bool drawn;
};

void progress_show(struct progress *progress, const char *doing, int permille);
void progress_clear(struct progress *progress);

struct input {
	struct reader *reader;
	struct progress progress;
	bool quiet; /* no progress: the records themselves appear on the terminal */
	uint64_t items, faults;
	int64_t missed;
};

/* The path that the command was pointed at. */
const char *input_path(const struct cli *cli);
/* Whether it can be read only once, as standard input and a pipe can. */
bool input_is_stream(const char *path);
/* Returns the exit code, after saying why if it is not 0. query may be NULL. */
int input_open(struct input *input, const char *path, const struct reader_query *query);
/* READER_EVENT, READER_CHECKPOINT or READER_END; or negative, when it cannot go on. */
int input_next(struct input *input, struct event **event);
/* Returns the exit code: 1 if anything could not be read. */
int input_close(struct input *input);
