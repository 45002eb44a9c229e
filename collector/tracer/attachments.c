/*
 * Where the cgroup programs are attached. For a pattern that is the deepest existing cgroup above
 * all that it can match, so that a sandbox is gated before the collector hears of it. For any other
 * sandbox it is its own cgroup. No attachment lies under another, or bytes would count twice.
 */
#include "collector/tracer/state.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"

void attachment_free(struct attachment *attachment)
{
	if (!attachment)
		return;
	for (size_t i = 0; i < attachment->link_count; i++)
		close_auto(&attachment->links[i].fd);
	free(attachment->links);
	free(attachment->path);
	free(attachment);
}

void attachment_detach(struct tracer *tracer, struct attachment *attachment)
{
	for (size_t i = 0; attachment && i < attachment->link_count; i++)
		link_detach(&tracer->pins, &attachment->links[i]);
	attachment_free(attachment);
}

static int attachment_new(struct tracer *tracer, int cgroup_fd, const char *path,
			  struct attachment **out, struct error *err)
{
	struct attachment *attachment = xalloc(sizeof(*attachment));
	struct bpf_program *program;

	attachment->cgroup_id = cgroup_id(cgroup_fd);
	attachment->path = xstrdup(path);
	bpf_object__for_each_program(program, tracer->object) {
		/* keep_held is attached only where it is needed; see connections.h. */
		if (!program_is_for_cgroups(program) ||
		    streq(bpf_program__name(program), "keep_held"))
			continue;
		int fd = bpf_link_create(bpf_program__fd(program), cgroup_fd,
					 bpf_program__expected_attach_type(program), NULL);

		if (fd < 0) {
			attachment_detach(tracer, attachment);
			return error_set(
				err, fd, "cannot attach %s to the cgroup %s: %s%s",
				bpf_program__section_name(program), path, strerror(-fd),
				fd == -EPERM ?
					"; a program on it or above it allows no others (see \"bpftool cgroup tree\")" :
					"");
		}
		*ARRAY_PUSH(attachment->links, attachment->link_count) =
			link_new(&tracer->pins, fd);
	}
	*out = attachment;
	return 0;
}

static bool under_pattern_attachment(const struct tracer *tracer, const char *path)
{
	for (size_t i = 0; i < tracer->pattern_count; i++)
		if (tracer->patterns[i].attachment &&
		    path_is_under(path, tracer->patterns[i].attachment->path))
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

/* A cgroup that has been removed needs no attachment. */
static int enrolment_attachment(struct tracer *tracer, struct enrolment *enrolment, int cgroup_fd,
				struct error *err)
{
	if (under_pattern_attachment(tracer, enrolment->path)) {
		attachment_detach(tracer, MOVE(enrolment->attachment));
		return 0;
	}
	if (enrolment->attachment)
		return 0;
	AUTO(close) int opened = cgroup_fd < 0 ? cgroup_open(enrolment->path) : -1;
	int fd = MAX(cgroup_fd, opened);

	if (cgroup_fd < 0 && opened < 0 && opened != -ENOENT)
		return error_set(err, opened, "cannot open the cgroup %s: %s", enrolment->path,
				 strerror(-opened));
	if (fd < 0 || cgroup_id(fd) != enrolment->cgroup_id)
		return 0;
	int code = attachment_new(tracer, fd, enrolment->path, &enrolment->attachment, err);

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

/* Leaves the attachment that is no longer right in old, still attached. Returns 1 for a change. */
static int pattern_attachment(struct tracer *tracer, struct kernel_pattern *pattern,
			      const struct place *place, struct attachment **old, struct error *err)
{
	struct attachment *attachment = NULL;

	if ((place->wanted ? cgroup_id(place->fd) : 0) ==
	    (pattern->attachment ? pattern->attachment->cgroup_id : 0))
		return 0;
	int code = place->wanted ?
			   attachment_new(tracer, place->fd, place->path, &attachment, err) :
			   0;

	if (code)
		return code;
	*old = pattern->attachment;
	pattern->attachment = attachment;
	return 1;
}

int attachments_cover_all(struct tracer *tracer, struct error *err)
{
	int failure = 0;

	TABLE_EACH(entry, &tracer->enrolments) {
		struct enrolment *enrolment = entry->value;
		int code = enrolment->path ? enrolment_attachment(tracer, enrolment, -1, err) : 0;

		failure = code ? code : failure;
	}
	return failure;
}

/* New attachments are attached before old ones go, so that no call slips between. */
int attachments_refresh(struct tracer *tracer, struct error *err)
{
	struct attachment *old[TRACER_MAX_PATTERNS] = { 0 };
	struct place places[TRACER_MAX_PATTERNS] = { 0 };
	size_t count = tracer->pattern_count;
	bool changed = false;
	int failure = 0;

	for (size_t i = 0; i < count; i++)
		places[i] = place_find(tracer->patterns[i].glob);
	for (size_t i = 0; i < count; i++) {
		places[i].wanted = place_is_wanted(tracer, places, i);

		int code =
			pattern_attachment(tracer, &tracer->patterns[i], &places[i], &old[i], err);

		changed |= code > 0;
		failure = MIN(failure, code);
	}
	int code = changed ? attachments_cover_all(tracer, err) : 0;

	for (size_t i = 0; i < count; i++) {
		attachment_detach(tracer, old[i]);
		close_auto(&places[i].fd);
		free(places[i].path);
	}
	return failure ? failure : code;
}

int attachments_cover(struct tracer *tracer, struct enrolment *enrolment, int cgroup_fd,
		      struct error *err)
{
	/* If a pattern's attachment cannot be had, the sandbox's own does. */
	attachments_refresh(tracer, NULL);
	return enrolment_attachment(tracer, enrolment, cgroup_fd, err);
}
