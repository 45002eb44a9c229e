#include "sandbox-hooks/run/screen.h"

#include <stdio.h>

#define ESC '\033'
#define CANCEL '\030'
#define SUBSTITUTE '\032'
#define SEQUENCE_MAX 4096
/* A cleared screen keeps its colours and cursor, so a replay starts at one only to save room. */
#define REPLAY_TRIM_AT (256 << 10)

/* No colour, concealment, other character set, link, region or synchronised update; then clear. */
#define BLANK "\033[0m\033(B\017\033]8;;\033\\\033[?2026l\033[r\033[H\033[2J"

enum escape_state escape_step(enum escape_state state, unsigned char byte)
{
	if (byte == ESC)
		return ESCAPE_START;
	if (byte == CANCEL || byte == SUBSTITUTE)
		return ESCAPE_NONE;
	if (state == ESCAPE_STRING)
		return byte == '\a' ? ESCAPE_NONE : state;
	if (state == ESCAPE_NONE || byte < ' ')
		return state;
	if (state == ESCAPE_CSI)
		return byte < '@' ? state : ESCAPE_NONE;
	if (state == ESCAPE_START && byte == '[')
		return ESCAPE_CSI;
	if (state == ESCAPE_START && strchr("]PX^_", byte))
		return ESCAPE_STRING;
	return byte < '0' ? ESCAPE_INTERMEDIATE : ESCAPE_NONE;
}

static void replay_add(struct screen *screen, const char *bytes, size_t len)
{
	if (screen->replay.len + len > SCREEN_REPLAY_MAX)
		screen->replay_lost = true;
	if (screen->alternate && !screen->replay_lost)
		buf_add(&screen->replay, bytes, len);
}

static void replay_restart(struct screen *screen)
{
	buf_truncate(&screen->replay, 0);
	screen->replay_lost = false;
	replay_add(screen, screen->region, strlen(screen->region));
}

/* Returns whether the screen was switched. */
static bool modes_set(struct screen *screen, const char *numbers, bool on)
{
	bool was_alternate = screen->alternate, switched = false;
	char *end;

	do {
		long mode = strtol(numbers, &end, 10);

		if (mode == 25)
			screen->cursor_hidden = !on;
		if (mode == 47 || mode == 1047 || mode == 1049) {
			screen->alternate = on;
			switched = true;
		}
		numbers = end + 1;
	} while (*end == ';');
	if (screen->alternate != was_alternate)
		replay_restart(screen);
	return switched;
}

/* Returns whether to replay it: not if the terminal would answer it, or push it on a stack. */
static bool csi_apply(struct screen *screen, const char *sequence, size_t len)
{
	const char *parameters = sequence + 2;
	char final = sequence[len - 1];
	bool prefixed = strchr("<=>?", parameters[0]);

	if (parameters[0] == '?' && (final == 'h' || final == 'l'))
		return !modes_set(screen, parameters + 1, final == 'h');
	if (final == 'r' && strspn(parameters, "0123456789;") == len - 3)
		snprintf(screen->region, sizeof(screen->region), "%s",
			 len < sizeof(screen->region) ? sequence : "");
	if (streq(parameters, "2J") && (screen->replay_lost || screen->replay.len > REPLAY_TRIM_AT))
		replay_restart(screen);
	return !strchr("cnptx", final) && !(prefixed && strchr("quSm", final));
}

static void sequence_end(struct screen *screen, enum escape_state was)
{
	const char *sequence = buf_str(&screen->sequence);
	size_t len = screen->sequence.len;
	bool replayed = was != ESCAPE_STRING && len < SEQUENCE_MAX && !streq(sequence, "\033Z");

	if (replayed && was == ESCAPE_CSI && sequence[1] == '[')
		replayed = csi_apply(screen, sequence, len);
	if (streq(sequence, "\033c")) {
		screen->alternate = screen->cursor_hidden = false;
		screen->region[0] = '\0';
	}
	if (replayed)
		replay_add(screen, sequence, len);
	buf_truncate(&screen->sequence, 0);
}

static void sequence_add(struct screen *screen, char byte)
{
	enum escape_state was = screen->state;

	screen->state = escape_step(was, byte);
	if (byte == ESC)
		buf_truncate(&screen->sequence, 0);
	if (screen->sequence.len < SEQUENCE_MAX)
		buf_add_char(&screen->sequence, byte);
	if (screen->state == ESCAPE_NONE)
		sequence_end(screen, was);
}

void screen_feed(struct screen *screen, const char *bytes, size_t len)
{
	for (size_t at = 0; at < len; at++) {
		size_t start = at;

		while (screen->state == ESCAPE_NONE && at < len && bytes[at] != ESC &&
		       bytes[at] != '\a')
			at++;
		if (at > start)
			replay_add(screen, bytes + start, at - start);
		if (at < len && (screen->state != ESCAPE_NONE || bytes[at] == ESC))
			sequence_add(screen, bytes[at]);
	}
}

void screen_lend(const struct screen *screen, struct buf *out)
{
	if (screen->state != ESCAPE_NONE)
		buf_printf(out, "%c\033\\", CANCEL);
	buf_printf(out, "%s" BLANK "\033[?25h", screen->alternate ? "" : "\033[?1049h");
}

bool screen_restore(const struct screen *screen, struct buf *out)
{
	buf_add_str(out, BLANK);
	if (!screen->alternate)
		buf_printf(out, "%s\033[?1049l", screen->region);
	else if (!screen->replay_lost)
		buf_add(out, screen->replay.data, screen->replay.len);
	if (screen->cursor_hidden)
		buf_add_str(out, "\033[?25l");
	buf_add(out, screen->sequence.data, screen->sequence.len);
	return !screen->alternate || !screen->replay_lost;
}

void screen_release(const struct screen *screen, struct buf *out)
{
	if (screen->alternate)
		buf_add_str(out, "\033[0m\033[r\033[?1049l\033[?1000l\033[?1002l\033[?1003l");
	if (screen->cursor_hidden)
		buf_add_str(out, "\033[?25h");
}

void screen_free(struct screen *screen)
{
	buf_free(&screen->sequence);
	buf_free(&screen->replay);
}
