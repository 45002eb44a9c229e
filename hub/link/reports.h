/*
 * The thread that enrols the host and reports to the hub. After any failure it asks the hub for its
 * cursor again, so it never has to guess whether a report arrived.
 */
#pragma once

#include "hub/link/state.h"

#define REPORT_RECORDS_MAX 999 /* a gap may come on top */
#define REPORT_RECORD_BYTES (1 << 20)

/* context is the link. It returns once link->reports is stopped, or the link has been drained. */
void *reports_run(void *context);
