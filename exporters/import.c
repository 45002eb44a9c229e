#include "exporters/import.h"

#include "exporters/format.h"

int records_open(const char *path, const struct reader_query *query, struct reader **out,
		 struct error *err)
{
	struct reader_query any_format = query ? *query : (struct reader_query){ 0 };

	any_format.decode = format_read;
	return reader_open(path, &any_format, out, err);
}
