/*
 * Where the cgroup programs are attached. A pattern's anchor is the deepest existing cgroup above
 * all that it can match, so that a sandbox is hooked before the collector hears of it. Any other
 * sandbox is its own anchor. No anchor lies under another, or bytes would count twice.
 */
#include "collector/tracer/state.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"

void anchor_free(struct anchor *anchor)
{
	if (!anchor)
		return;
	for (size_t i = 0; i < anchor->link_count; i++)
		close_auto(&anchor->links[i].fd);
	free(anchor->links);
	free(anchor->path);
	free(anchor);
}

void anchor_detach(struct tracer *tracer, struct anchor *anchor)
{
	for (size_t i = 0; anchor && i < anchor->link_count; i++)
		held_detach(&tracer->pins, &anchor->links[i]);
	anchor_free(anchor);
}

static int anchor_attach(struct tracer *tracer, int cgroup_fd, const char *path,
			 struct anchor **out, struct error *err)
{
	struct anchor *anchor = xalloc(sizeof(*anchor));
	struct bpf_program *program;

	anchor->cgroup_id = cgroup_id(cgroup_fd);
	anchor->path = xstrdup(path);
	bpf_object__for_each_program(program, tracer->object) {
		if (!program_is_for_cgroups(program))
			continue;
		int fd = bpf_link_create(bpf_program__fd(program), cgroup_fd,
					 bpf_program__expected_attach_type(program), NULL);

		if (fd < 0) {
			anchor_detach(tracer, anchor);
			return error_set(
				err, fd, "cannot attach %s to the cgroup %s: %s%s",
				bpf_program__section_name(program), path, strerror(-fd),
				fd == -EPERM ?
					"; a program on it or above it allows no others (see \"bpftool cgroup tree\")" :
					"");
		}
		*ARRAY_PUSH(anchor->links, anchor->link_count) = held_new(&tracer->pins, fd);
	}
	*out = anchor;
	return 0;
}

static bool under_pattern_anchor(const struct tracer *tracer, const char *path)
{
	for (size_t i = 0; i < tracer->pattern_count; i++)
		if (tracer->patterns[i].anchor &&
		    path_is_under(path, tracer->patterns[i].anchor->path))
			return true;
	return false;
}

static bool under_sandbox(const struct tracer *tracer, const char *path)
{
	TABLE_EACH(entry, &tracer->enrolments) {
		const struct enrolment *enrolment = entry->value;

		if (enrolment->path && path_is_under(path, enrolment->path))
			return true;
	}
	return false;
}

/* A cgroup that has been removed needs no anchor. */
static int enrolment_anchor(struct tracer *tracer, struct enrolment *enrolment, int cgroup_fd,
			    struct error *err)
{
	if (under_pattern_anchor(tracer, enrolment->path)) {
		anchor_detach(tracer, MOVE(enrolment->anchor));
		return 0;
	}
	if (enrolment->anchor)
		return 0;
	AUTO(close) int opened = cgroup_fd < 0 ? cgroup_open(enrolment->path) : -1;
	int fd = MAX(cgroup_fd, opened);

	if (cgroup_fd < 0 && opened < 0 && opened != -ENOENT)
		return error_set(err, opened, "cannot open the cgroup %s: %s", enrolment->path,
				 strerror(-opened));
	if (fd < 0 || cgroup_id(fd) != enrolment->cgroup_id)
		return 0;
	int code = anchor_attach(tracer, fd, enrolment->path, &enrolment->anchor, err);

	return code == -ENOENT ? 0 : code;
}

struct place {
	char *path;
	int fd;
	bool wanted;
};

static struct place place_find(const char *glob)
{
	struct place place = { .path = xstrndup(glob, strcspn(glob, "*?")), .fd = -1 };

	for (char *slash; place.fd < 0 && (slash = strrchr(place.path, '/'));) {
		bool root = slash == place.path;

		slash[root] = '\0';
		place.fd = cgroup_open(place.path);
		if (root)
			break;
	}
	return place;
}

static bool place_is_wanted(const struct tracer *tracer, const struct place *places, size_t index)
{
	const char *path = places[index].path;

	for (size_t i = 0; i < tracer->pattern_count; i++)
		if (places[i].fd >= 0 && path_is_under(path, places[i].path) &&
		    (i < index || !streq(path, places[i].path)))
			return false;
	return places[index].fd >= 0 && !under_sandbox(tracer, path);
}

/* Leaves the anchor that is no longer right in old, still attached. Returns 1 for a change. */
static int pattern_anchor(struct tracer *tracer, struct kernel_pattern *pattern,
			  const struct place *place, struct anchor **old, struct error *err)
{
	struct anchor *anchor = NULL;

	if ((place->wanted ? cgroup_id(place->fd) : 0) ==
	    (pattern->anchor ? pattern->anchor->cgroup_id : 0))
		return 0;
	int code = place->wanted ? anchor_attach(tracer, place->fd, place->path, &anchor, err) : 0;

	if (code)
		return code;
	*old = pattern->anchor;
	pattern->anchor = anchor;
	return 1;
}

int anchors_cover_all(struct tracer *tracer, struct error *err)
{
	int failure = 0;

	TABLE_EACH(entry, &tracer->enrolments) {
		struct enrolment *enrolment = entry->value;
		int code = enrolment->path ? enrolment_anchor(tracer, enrolment, -1, err) : 0;

		failure = code ? code : failure;
	}
	return failure;
}

/* New anchors are attached before old ones go, so that no call slips between. */
int anchors_refresh(struct tracer *tracer, struct error *err)
{
	struct anchor *old[TRACER_MAX_PATTERNS] = { 0 };
	struct place places[TRACER_MAX_PATTERNS] = { 0 };
	size_t count = tracer->pattern_count;
	bool changed = false;
	int failure = 0;

	for (size_t i = 0; i < count; i++)
		places[i] = place_find(tracer->patterns[i].glob);
	for (size_t i = 0; i < count; i++) {
		places[i].wanted = place_is_wanted(tracer, places, i);

		int code = pattern_anchor(tracer, &tracer->patterns[i], &places[i], &old[i], err);

		changed |= code > 0;
		failure = MIN(failure, code);
	}
	int code = changed ? anchors_cover_all(tracer, err) : 0;

	for (size_t i = 0; i < count; i++) {
		anchor_detach(tracer, old[i]);
		close_auto(&places[i].fd);
		free(places[i].path);
	}
	return failure ? failure : code;
}

int anchors_cover(struct tracer *tracer, struct enrolment *enrolment, int cgroup_fd,
		  struct error *err)
{
	/* If a pattern's anchor cannot be had, the sandbox's own does. */
	anchors_refresh(tracer, NULL);
	return enrolment_anchor(tracer, enrolment, cgroup_fd, err);
}
