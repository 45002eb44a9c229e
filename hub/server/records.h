/*
 * The routes for records. The hub has those that hosts report, in the order in which they arrived.
 * Each has a "position" in that order, which takes the place of seq in a cursor. A page for one
 * sandbox or one host comes from that host's journal instead, which has every record.
 */
#pragma once

#include "hub/server/visit.h"

int records_page(struct exchange *exchange);
int records_stream(struct exchange *exchange);
int records_annotate(struct exchange *exchange);
/* At the end of any visit. */
void feed_free(struct visit *visit);
