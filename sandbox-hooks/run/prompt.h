/*
 * Asks the person at the terminal. A question appears only once the keyboard is quiet, and takes a
 * word and Enter, so that nothing typed for the command can answer it.
 */
#pragma once

#include "sandbox-hooks/run/question.h"
#include "sandbox-hooks/run/terminal.h"

struct prompt {
	struct terminal *terminal;
	char *subject; /* what is being asked, or is about to be; NULL if nothing */
	int64_t asked_at, typed_at;
	struct buf line;
	struct buf complaint;
};

/* Shows, keeps or removes the prompt. question may be NULL. Returns when to call again, or 0. */
int64_t prompt_update(struct prompt *prompt, const struct question *question);
void prompt_draw(struct prompt *prompt, const struct question *question);
/* Takes every key that is typed; true if they answered, with the control request for that. */
bool prompt_keys(struct prompt *prompt, const struct question *question, const struct buf *keys,
		 const char *by, struct buf *request);
/* Says, at the next showing, why the last answer was not taken. */
void prompt_complain(struct prompt *prompt, const char *text);
void prompt_free(struct prompt *prompt);
