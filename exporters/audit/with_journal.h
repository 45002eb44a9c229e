/* Compares a sink's copy with the journal: each record that it has, and those that it lacks. */
#pragma once

#include "exporters/audit/copy.h"
#include "exporters/selection.h"

/*
 * journal is what reader_open() takes, and is opened several times. selection says what the copy
 * should hold between its first and its last record; with NULL that is inferred from what it has.
 */
int audit_with_journal(struct audit *audit, const char *journal,
		       const struct sink_selection *selection, struct error *err);
