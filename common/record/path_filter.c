#include "common/record/path_filter.h"

#include <sys/stat.h>

unsigned int file_operations_of(unsigned int classes)
{
	unsigned int operations = classes & 1U << FILE_READ;

	if (classes & 1U << CLASS_WRITE)
		operations |= 1U << FILE_WRITE_CLASS | 1U << FILE_WRITE | 1U << FILE_PLAIN_CHANGE |
			      1U << FILE_SPECIAL_CHANGE | 1U << FILE_RENAME;
	if (classes & 1U << CLASS_DELETE)
		operations |= 1U << FILE_DELETE_CLASS | 1U << FILE_DELETE | 1U << FILE_RENAME;
	return operations;
}

unsigned int path_filter_run(const struct path_filter *filter, const char *path)
{
	unsigned int state = filter->next[0][filter->symbol[0]];
	unsigned int ask = filter->ask[0] | filter->ask[state];
	unsigned int pass = filter->pass[0] | filter->pass[state];

	do {
		state = filter->next[state][filter->symbol[(uint8_t)*path]];
		ask |= filter->ask[state];
		pass |= filter->pass[state];
	} while (*path++);
	return ask | (filter->unless & ~pass);
}

static enum file_operation operation_of(const struct event *call)
{
	if (call->kind == KIND_OPEN)
		return call->file.access == ACCESS_WRITE ? FILE_WRITE : FILE_READ;
	if (call->kind == KIND_DELETE)
		return FILE_DELETE;
	if (call->kind == KIND_RENAME)
		return FILE_RENAME;
	if (call->file.mode && strtoul(call->file.mode, NULL, 8) > ACCESSPERMS)
		return FILE_SPECIAL_CHANGE;
	return FILE_PLAIN_CHANGE;
}

bool path_filter_asks(const struct path_filter *filter, const struct event *call)
{
	unsigned int asked = path_filter_run(filter, call->file.path);

	if (call->kind == KIND_RENAME)
		asked |= path_filter_run(filter, call->file.from);
	return asked & 1U << operation_of(call);
}
