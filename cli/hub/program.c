/* What sets the program cgwarden-hub apart from cgwarden, with which it shares cli/main.c. */
#include "cli/hub/database.h"

const struct program this_program = {
	.name = "cgwarden-hub",
	.purpose = "gives a fleet of cgwarden's hosts one inbox and one policy",
	.example = "cgwarden-hub serve --database postgresql:///cgwarden",
};

const char *const command_group_names[] = {
	[GROUP_APPROVALS] = "People and bots",
	[GROUP_RULES] = "Policies",
	[GROUP_RECORD] = "The record",
	[GROUP_HOST] = "The hub and its hosts",
};

const struct command_option common_options[] = {
	{ "database", "URL", "the PostgreSQL database (default: $" DATABASE_VARIABLE ")", 0 },
	{ "help", NULL, "show this help", 'h' },
	{ 0 },
};
