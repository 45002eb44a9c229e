#include "collector/tracer/filters.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#define SAME_PLACE(kernels, ours, member) \
	(offsetof(struct kernels, member) == offsetof(struct ours, member))

_Static_assert(sizeof(struct filter) == sizeof(struct path_filter) &&
		       sizeof(struct filter_row) == sizeof(struct filter_state) &&
		       SAME_PLACE(filter, path_filter, unless) &&
		       SAME_PLACE(filter, path_filter, long_bytes),
	       "the kernel's filter");
_Static_assert(ASK_READ == FILTER_BIT(FILTER_HOLDS, FILE_READ) &&
		       ASK_WRITE == FILTER_BIT(FILTER_HOLDS, FILE_WRITE) &&
		       ASK_DELETE == FILTER_BIT(FILTER_HOLDS, FILE_DELETE) &&
		       ASK_RENAME == FILTER_BIT(FILTER_HOLDS, FILE_RENAME) &&
		       ASK_PLAIN_CHANGE == FILTER_BIT(FILTER_HOLDS, FILE_PLAIN_CHANGE) &&
		       ASK_SPECIAL_CHANGE == FILTER_BIT(FILTER_HOLDS, FILE_SPECIAL_CHANGE) &&
		       NOTICED(ASK_READ) == FILTER_BIT(FILTER_NOTICES, FILE_READ) &&
		       ASK_ARGUMENTS == FILTER_ARGUMENTS,
	       "the kernel's operations");
_Static_assert(sizeof(struct kernel_lease) == sizeof(struct lease) &&
		       SAME_PLACE(kernel_lease, lease, until) &&
		       SAME_PLACE(kernel_lease, lease, programs) &&
		       SAME_PLACE(kernel_lease, lease, has_links) &&
		       SAME_PLACE(kernel_lease, lease, execs_allowed),
	       "the kernel's lease");

static void filter_unmap(struct loaded_filter *loaded)
{
	if (loaded->mapped)
		munmap(MOVE(loaded->mapped), sizeof(struct path_filter));
}

/* Each gets a new map, since a program may still be reading the one that had this number. */
static int filter_load(struct filters *filters, uint32_t number, const struct path_filter *filter)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	struct loaded_filter *loaded = &filters->loaded[number];
	struct bpf_map_info info = { 0 };
	uint32_t info_len = sizeof(info);
	AUTO(close)
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "path_filter", sizeof(uint32_t),
				sizeof(*filter), 1, &options);

	if (fd < 0)
		return fd;
	void *memory = mmap(NULL, sizeof(*filter), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return -errno;
	filter_unmap(loaded);
	loaded->mapped = memcpy(memory, filter, sizeof(*filter));

	int code = bpf_obj_get_info_by_fd(fd, &info, &info_len) ?:
			   bpf_map_update_elem(filters->map_fd, &number, &fd, BPF_ANY);

	if (code)
		filter_unmap(loaded);
	loaded->map_id = info.id;
	return code;
}

/* Its number, or zero. The lowest free one is taken, so that an unused filter's memory is freed. */
static uint32_t filter_number(struct filters *filters, const struct path_filter *filter)
{
	uint32_t unused = 0;

	for (uint32_t number = FILTERS_MAX - 1; number; number--) {
		const struct loaded_filter *loaded = &filters->loaded[number];

		if (loaded->mapped && memcmp(loaded->mapped, filter, sizeof(*filter)) == 0)
			return number;
		if (!loaded->users)
			unused = number;
	}

	int code = unused ? filter_load(filters, unused, filter) : -ENOSPC;

	if (code && !filters->said_full)
		log_line(
			"cannot give the kernel another path filter (%s; it takes %d different ones): sandboxes without one ask about every file operation, which is slow",
			strerror(-code), FILTERS_MAX - 1);
	filters->said_full = code;
	return code ? 0 : unused;
}

void filters_assign(struct filters *filters, struct lease *lease, const struct path_filter *filter)
{
	uint32_t number = filter ? filter_number(filters, filter) : 0;

	lease_revoke(lease);
	if (lease->filter)
		filters->loaded[lease->filter].users--;
	if (number)
		filters->loaded[number].users++;
	lease->filter_map = filters->loaded[number].map_id;
	__atomic_store_n(&lease->filter, number, __ATOMIC_SEQ_CST);
}

void filters_free(struct filters *filters)
{
	for (uint32_t number = 0; number < FILTERS_MAX; number++)
		filter_unmap(&filters->loaded[number]);
}
