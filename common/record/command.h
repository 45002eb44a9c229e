/* What a command line really runs: the fields Program, ProgramFile, Arguments and ShellCommand. */
#pragma once

#include "common/base/buf.h"

/* All point into argv, and may be absent. */
struct command_words {
	const char *program; /* the first word, or busybox's applet */
	const char *script, *module; /* what an interpreter is given to run */
	struct strlist arguments; /* what follows the last of those */
	struct strlist shell_script; /* what follows a shell's -c */
};

struct command_words command_words(struct strlist argv);

/*
 * Appends the script without the data in it. Agents hand a shell whole source files in
 * here-documents and quotes, and a rule about pipes must not read those as commands. This is a
 * tolerant scan and no parser: what it drops by mistake is still seen when its programs start.
 */
void shell_commands(struct buf *out, const char *script);
