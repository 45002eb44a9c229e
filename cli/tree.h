/*
 * Prints records under the programs that made them, for events --tree. A sandbox's tree is printed
 * and freed when the sandbox ends, so memory follows the sandboxes that ran at one time.
 */
#pragma once

#include "cli/print.h"

/* It starts out zeroed but for the printer. */
struct tree_printer {
	struct printer *printer;
	struct table sandboxes; /* those that have not ended, by id */
};

/* Give it every record, for the ancestry. Those that are wanted show, with their ancestors. */
void tree_printer_add(struct tree_printer *trees, const struct event *event, bool wanted);
/* Prints the sandboxes that have not ended, and frees all. */
void tree_printer_finish(struct tree_printer *trees);
