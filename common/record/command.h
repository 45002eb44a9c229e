/* Which program, script or module an argv really starts, and with which arguments. */
#pragma once

#include "common/record/event.h"

/* All point into argv, and may be absent. */
struct command_words {
	const char *program; /* the first word; or busybox's applet, or what the loader is to run */
	bool through_loader; /* program is a path that the dynamic loader was given */
	bool is_shell;
	/* What an interpreter is given to run: a file, a module, text, or its standard input. */
	const char *script, *module, *code;
	bool runs_input;
	struct strlist arguments; /* what follows the program, the script or the module */
	struct strlist shell_script; /* what follows a shell's -c: the code, then its arguments */
};

struct command_words command_words(struct strlist argv);
/* This also goes by the file that runs, which argv[0] need not name. */
struct command_words process_words(const struct process *process);
/* The name by which people know it: that of the script or module, else of the program. */
const char *command_name(const struct command_words *words);

/* Takes the first word off the list; NULL if there is none. */
const char *words_shift(struct strlist *words);
