/* What a cgroup's path says about the container in it. */
#include "collector/sandboxes/container_names.h"
#include "common/base/text.h"
#include "common/record/sandbox_name.h"

#define POD_UID_LENGTH 36

/* Before the id: in the same component under the systemd driver, as a folder under cgroupfs. */
static const struct {
	const char *before, *runtime;
} runtimes[] = {
	{ "/docker-", "docker" },
	{ "/docker/", "docker" },
	{ ":docker:", "docker" },
	{ "/libpod-", "podman" },
	{ "/cri-containerd-", "containerd" },
	{ ":cri-containerd:", "containerd" },
	{ "/nerdctl-", "containerd" },
	{ "/moby/", "containerd" },
	{ "/k8s.io/", "containerd" },
	{ "/default/", "containerd" },
	{ "/crio-", "cri-o" },
};

static const char *container_id_find(const char *cgroup)
{
	const char *found = NULL;

	for (const char *at = cgroup; *at; at++) {
		size_t digits = strspn(at, "0123456789abcdef");

		if (digits == CONTAINER_ID_DIGITS)
			found = at;
		at += digits ? digits - 1 : 0;
	}
	/* conmon is the runtime's own monitor, named after the container that it serves. */
	return found && !strstr(path_basename(cgroup), "conmon-") ? found : NULL;
}

static const char *runtime_before(const char *cgroup, const char *id)
{
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
		size_t len = strlen(runtimes[i].before);

		if ((size_t)(id - cgroup) >= len && strncmp(id - len, runtimes[i].before, len) == 0)
			return runtimes[i].runtime;
	}
	return NULL;
}

/* The systemd driver writes the uid's dashes as underscores. */
static const char *pod_uid_find(struct arena *arena, const char *cgroup)
{
	for (const char *at = strstr(cgroup, "kubepods"); at; at = strstr(at + 1, "pod")) {
		char *uid;

		if (strspn(at + 3, "0123456789abcdef-_") != POD_UID_LENGTH)
			continue;
		uid = arena_strndup(arena, at + 3, POD_UID_LENGTH);
		for (char *mark = uid; (mark = strchr(mark, '_'));)
			*mark = '-';
		return uid;
	}
	return NULL;
}

void container_names_fill(struct arena *arena, const char *cgroup, struct sandbox_info *info)
{
	const char *id = container_id_find(cgroup), *base = path_basename(cgroup);
	const char *suffix = strrchr(base, '.');

	if (id && !info->container.id)
		info->container.id = arena_strndup(arena, id, CONTAINER_ID_DIGITS);
	if (id && !info->container.runtime)
		info->container.runtime = runtime_before(cgroup, id);
	if (!info->container.pod)
		info->container.pod = pod_uid_find(arena, cgroup);
	if (!id && !info->container.runtime &&
	    (streq(suffix, ".service") || streq(suffix, ".scope")))
		info->container.runtime = "systemd";
	if (!info->name && id)
		info->name = arena_strndup(arena, id, CONTAINER_SHORT_ID_DIGITS);
	else if (!info->name && *base)
		info->name = base;
}
