/* How a member of the cgwarden group, who cannot read the journal, gets their own records. */
#pragma once

#include "cli/command.h"

/*
 * Gives the path to read records from. If that would be a journal that is closed to this user, the
 * collector is asked for the records of their sandboxes, or of the one that is named. Those then
 * arrive on standard input, and the path is "-".
 */
int own_records_path(const struct cli *cli, const char *sandbox, const char **path,
		     struct error *err);
