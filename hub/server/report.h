/* Checks what a host says before it is stored, or shown to people beside what other hosts say. */
#pragma once

#include "common/base/json.h"

/*
 * Writes the report as the SQL function take_report() reads it. A malformed item is left out and
 * becomes an alert: to refuse the whole report would stop the host at that record for good.
 */
int report_check(const cJSON *report, struct buf *out, struct error *err);
/* Puts the name that the hub knows into the records and the sandbox of a call's result. */
void result_name_host(cJSON *result, const char *host);
