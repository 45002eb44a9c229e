/* Subcommands that are one request to the collector. */
#pragma once

#include "cli/command.h"
#include "common/protocol/control.h"

#define OPTION_REASON                                               \
	{                                                           \
		"reason", "TEXT", "why; it goes into the record", 0 \
	}
#define OPTION_LABEL                                                                      \
	{                                                                                 \
		"label", "KEY=VALUE", "a label for its records and rules (repeatable)", 0 \
	}
#define OPTION_IDENTITY                                                                    \
	{                                                                                  \
		"identity", "FILE", "the agent's token, a JWT from a configured issuer", 0 \
	}

/* Sends the message, with the person behind sudo and any --reason. */
int ask_collector(const struct cli *cli, struct message *message, cJSON **reply, struct error *err);
/* Puts the text of --identity into the message. token holds it. */
int ask_with_identity(const struct cli *cli, struct buf *token, struct message *message,
		      struct error *err);
void ask_print_json(const cJSON *value);
/*
 * Sends the request and reports it: the reply under --json, else "DONE NAME" with the sandbox's
 * state. Returns the exit code.
 */
int ask_and_report(const struct cli *cli, struct message *message, const char *done);
/* Says on stderr which classes of a sandbox, as in ps, have no gate. */
void ask_warn_ungated(const cJSON *sandbox);
/* Appends a member's text, safe for a terminal, and then the separator. */
void ask_add_cell(struct buf *rows, const cJSON *object, const char *key, char separator);
