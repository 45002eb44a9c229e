/* What sets the program cgwarden apart from cgwarden-hub, whose commands are in cli/hub/. */
#include "cli/command.h"
#include "common/protocol/control.h"

const struct program this_program = {
	.name = "cgwarden",
	.purpose = "watches AI agents' sandboxes, holds a risky action until a person answers,\n"
		   "and keeps the record",
	.example = "sudo cgwarden run -- ./agent.sh",
};

const char *const command_group_names[] = {
	[GROUP_HIDDEN] = "Internal",	 [GROUP_SANDBOXES] = "Sandboxes",
	[GROUP_APPROVALS] = "Approvals", [GROUP_RULES] = "Rules and profiles",
	[GROUP_RECORD] = "The record",	 [GROUP_HOST] = "This host",
};

const struct command_option common_options[] = {
	{ "state", "DIR", "the state folder (default: $CGWARDEN_STATE, or " STATE_DEFAULT ")", 0 },
	{ "config", "FILE", "the configuration (default: " CONFIG_DEFAULT_PATH ", if it exists)",
	  0 },
	{ "verbose", NULL, "say on standard error why each gated call was held or let through", 0 },
	{ "help", NULL, "show this help", 'h' },
	{ 0 },
};
