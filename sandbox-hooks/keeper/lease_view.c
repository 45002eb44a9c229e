#include "sandbox-hooks/keeper/lease_view.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

/* Maps a part of a BPF array for reading. NULL if that fails, as when its collector has gone. */
static const void *array_map(uint32_t id, off_t offset, size_t len)
{
	AUTO(close) int fd = bpf_map_get_fd_by_id(id);
	void *memory = fd < 0 ? MAP_FAILED : mmap(NULL, len, PROT_READ, MAP_SHARED, fd, offset);

	if (memory != MAP_FAILED)
		return memory;
	if (errno != ENOENT)
		log_line(
			"the keeper cannot read a sandbox's lease, so it asks about every call: %s",
			strerror(errno));
	return NULL;
}

static void filter_unmap(struct lease_view *view)
{
	if (view->filter)
		munmap((void *)MOVE(view->filter), sizeof(*view->filter));
}

void lease_view_open(struct lease_view *view, const cJSON *reply)
{
	*view = (struct lease_view){ 0 };
	if (json_get_int(reply, "lease_layout", LEASE_LAYOUT) != LEASE_LAYOUT) {
		log_line(
			"the collector is of another version, so this keeper asks about every call");
		return;
	}
	view->place.map = json_get_int(reply, "lease_map", 0);
	view->place.index = json_get_int(reply, "lease_index", 0);
	view->cgroup_id = json_get_int(reply, "cgroup_id", 0);
}

bool lease_view_passes(struct lease_view *view, const struct event *call)
{
	const size_t page_size = getpagesize(), offset = view->place.index * sizeof(struct lease);

	if (!call->file.path)
		return false;
	if (view->place.map)
		view->page =
			array_map(view->place.map, (off_t)(offset - offset % page_size), page_size);
	view->place.map = 0;
	if (!view->page)
		return false;

	const struct lease *lease = (const void *)((const char *)view->page + offset % page_size);
	uint32_t filter_map = __atomic_load_n(&lease->filter_map, __ATOMIC_ACQUIRE);

	if (filter_map != view->filter_map) {
		filter_unmap(view);
		view->filter_map = filter_map;
		view->filter = filter_map ? array_map(filter_map, 0, sizeof(*view->filter)) : NULL;
	}
	/* The lease may have gone to other rules, or another sandbox, while it was being read. */
	return view->filter && lease_passes(lease, view->filter, call) &&
	       __atomic_load_n(&lease->filter_map, __ATOMIC_ACQUIRE) == filter_map &&
	       lease->cgroup_id == view->cgroup_id;
}

void lease_view_close(struct lease_view *view)
{
	filter_unmap(view);
	if (view->page)
		munmap((void *)view->page, getpagesize());
	*view = (struct lease_view){ 0 };
}
