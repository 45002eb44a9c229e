/*
 * The person's terminal. A command that reads and writes it gets a pty instead, which is proxied
 * here, so that it can neither see a prompt nor type into one. A command in a pipeline keeps the
 * real terminal, which is then only borrowed while the sandbox is frozen.
 */
#pragma once

#include <poll.h>
#include <termios.h>

#include "sandbox-hooks/run/screen.h"

enum ask {
	ASK_AUTO,
	ASK_TTY,
	ASK_NONE,
};

#define TERMINAL_POLL_COUNT 2

struct terminal {
	int in, out; /* -1 if there is nobody to ask */
	int master, slave; /* -1 if the command has no pty */
	bool raw, lent, listening;
	struct termios cooked;
	struct screen screen;
	struct buf typed; /* not yet taken by the pty */
	int64_t resize_at; /* when to give the pty its true size again, or 0 */
};

int terminal_open(struct terminal *terminal, enum ask ask, uid_t owner, struct error *err);
/* Writes the command's last output, and leaves the terminal as it was found. */
void terminal_close(struct terminal *terminal);
/* Whether a prompt could be shown now: there is a terminal, and we are in its foreground. */
bool terminal_is_ours(const struct terminal *terminal);

/* Fills fds, and returns when it next needs a turn, or 0. */
int64_t terminal_prepare(struct terminal *terminal, struct pollfd fds[TERMINAL_POLL_COUNT]);
/* Moves output along, and appends the keys that were typed. They reach the pty unless it is lent.
 */
void terminal_pump(struct terminal *terminal, const struct pollfd fds[TERMINAL_POLL_COUNT],
		   struct buf *keys);
void terminal_resize(struct terminal *terminal);
void terminal_size(const struct terminal *terminal, int *rows, int *columns);
/* Before we stop; terminal_prepare() takes it again. */
void terminal_cook(struct terminal *terminal);

void terminal_lend(struct terminal *terminal);
void terminal_write(const struct terminal *terminal, const struct buf *text);
void terminal_restore(struct terminal *terminal);

/* Whether a line on stderr would land in a display that the command draws. */
bool terminal_is_full_screen(const struct terminal *terminal);
/* One of our own lines, on stderr. */
void terminal_say(struct terminal *terminal, const char *text);
