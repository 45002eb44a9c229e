/*
 * Follows what a command writes to its terminal, far enough to lend the screen to a prompt and put
 * it back. Over the main screen the prompt uses the alternate one. A command that is on the
 * alternate screen itself has its output since it went there played again.
 */
#pragma once

#include "common/base/buf.h"

#define SCREEN_REPLAY_MAX (4 << 20)

enum escape_state {
	ESCAPE_NONE,
	ESCAPE_START,
	ESCAPE_INTERMEDIATE,
	ESCAPE_CSI,
	ESCAPE_STRING,
};

/* The state after one more byte, of output or of keys. */
enum escape_state escape_step(enum escape_state state, unsigned char byte);

struct screen {
	enum escape_state state;
	struct buf sequence; /* the unfinished one */
	bool alternate, cursor_hidden;
	char region[24]; /* the sequence that last set the scrolling region */
	struct buf replay;
	bool replay_lost;
};

void screen_feed(struct screen *screen, const char *bytes, size_t len);
/* Each appends what to send to the terminal. False if the command has to draw its screen again. */
void screen_lend(const struct screen *screen, struct buf *out);
bool screen_restore(const struct screen *screen, struct buf *out);
/* For a command that ended, perhaps killed, without putting the terminal back. */
void screen_release(const struct screen *screen, struct buf *out);
void screen_free(struct screen *screen);
