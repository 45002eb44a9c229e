/* Replies that are lists straight from the database: their parameters, their bounds, their pages.
 */
#pragma once

#include "hub/server/visit.h"

#define LISTING_DEFAULT_LIMIT 1000
#define LISTING_MAX_LIMIT 10000

/* Refuses a parameter that is not among those, so that a misspelt filter is not passed over. */
int listing_check(struct exchange *exchange, const char *const *parameters);
/* A parameter, or NULL if it is absent or empty. */
const char *listing_parameter(const struct exchange *exchange, const char *name);
/*
 * Replies with the first column of the query, which is JSON, up to the parameter "limit" and to
 * 8 MiB. With a cursor, the second column is its value in the link to the next page.
 */
int listing_reply(struct visit *visit, const char *query, struct db_values values,
		  const char *cursor);
