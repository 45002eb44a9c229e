#include "hub/server/listing.h"

#include "common/base/text.h"

#define LISTING_BYTES (8 << 20)

int listing_check(struct exchange *exchange, const char *const *parameters)
{
	for (size_t i = 0; i < exchange->parameter_count; i++) {
		if (word_index(exchange->parameters[i].key, parameters) < 0) {
			word_unknown(&exchange->error, "parameter", exchange->parameters[i].key,
				     parameters);
			return -EINVAL;
		}
	}
	return 0;
}

const char *listing_parameter(const struct exchange *exchange, const char *name)
{
	const char *value = exchange_parameter(exchange, name);

	return value && *value ? value : NULL;
}

int listing_reply(struct visit *visit, const char *query, struct db_values values,
		  const char *cursor)
{
	struct exchange *exchange = &visit->exchange;
	const char *given = listing_parameter(exchange, "limit");
	int64_t limit = LISTING_DEFAULT_LIMIT;
	AUTO(PQclear) PGresult *rows = NULL;
	AUTO(free) char *bounded = NULL;
	const char *items[DB_VALUES_MAX];
	char limit_text[24];
	int code, count = 0;

	if (given && (int_parse(given, &limit) || limit < 1 || limit > LISTING_MAX_LIMIT))
		return error_set(&exchange->error, -EINVAL, "limit: give a number from 1 to %d",
				 LISTING_MAX_LIMIT);
	/* The limit is one more value. */
	memcpy(items, values.items, values.count * sizeof(*items));
	items[values.count++] = db_number(limit_text, limit);
	values.items = items;
	/* Rows beyond either bound come back as nulls, which is how a next page is known of. */
	bounded =
		xprintf("select case when row_number() over earlier <= $%d::bigint and "
			"coalesce(sum(octet_length(item::text)) over earlier, 0) < %d "
			"then item end, place from (%s limit $%d::bigint + 1) listed (item, place) "
			"window earlier as (rows between unbounded preceding and 1 preceding)",
			values.count, LISTING_BYTES, query, values.count);
	code = db_query(visit->db, bounded, values, &rows, &exchange->error);
	if (code)
		return code;
	json_open_array(&exchange->out, NULL);
	for (; count < PQntuples(rows) && db_text(rows, count, 0); count++)
		json_raw(&exchange->out, NULL, db_text(rows, count, 0));
	json_close_array(&exchange->out);
	if (cursor && count < PQntuples(rows))
		exchange_link_next(exchange, cursor, db_int(rows, count - 1, 1));
	return 0;
}
