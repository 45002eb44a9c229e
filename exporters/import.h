/* Opens whatever holds records, also what has come back from a SIEM. */
#pragma once

#include "journal/reader.h"

/* As reader_open(), but JSON text may be in any format that can be read back. */
int records_open(const char *path, const struct reader_query *query, struct reader **out,
		 struct error *err);
