#include "common/base/file.h"

const struct embedded *embedded_find(const char *name)
{
	for (const struct embedded *file = embedded_files; file->name; file++)
		if (streq(file->name, name))
			return file;
	return NULL;
}
