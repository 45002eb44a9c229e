#include "sandbox-hooks/oci/container.h"

#include <regex.h>

#include "common/record/sandbox_name.h"
#include "sandbox-hooks/oci/document.h"
#include "sandbox-hooks/oci/podman.h"

#define RECORDED_LABELS_MAX 4096
#define POD_NAME_SHOWN 191 /* with a container's 63 bytes, as much as fits a sandbox's name */

/* Its strings point into the annotations, or into the engine's document. */
struct container {
	const char *id, *name, *runtime, *image, *pod, *namespace;
	struct buf labels; /* a strlist of "KEY=VALUE" */
	cJSON *document;
	bool labels_unknown;
};

static void container_free_auto(struct container *container)
{
	cJSON_Delete(container->document);
	buf_free(&container->labels);
}

/* The first of these annotations that is there. The list ends with NULL. */
static const char *annotation_first(const cJSON *annotations, const char *const *keys)
{
	for (; *keys; keys++)
		if (json_get_str(annotations, *keys))
			return json_get_str(annotations, *keys);
	return NULL;
}

/* containerd's key comes first, and then CRI-O's. */
static void annotations_read(struct container *container, const cJSON *annotations)
{
	static const char *const image[] = { "io.kubernetes.cri.image-name",
					     "io.kubernetes.cri-o.ImageName",
					     "org.opencontainers.image.ref.name", NULL };
	static const char *const name[] = { "io.kubernetes.cri.container-name",
					    "io.kubernetes.container.name", NULL };
	static const char *const pod[] = { "io.kubernetes.cri.sandbox-name",
					   "io.kubernetes.pod.name", NULL };
	static const char *const namespace[] = { "io.kubernetes.cri.sandbox-namespace",
						 "io.kubernetes.pod.namespace", NULL };

	container->name = annotation_first(annotations, name);
	container->image = annotation_first(annotations, image);
	container->pod = annotation_first(annotations, pod);
	container->namespace = annotation_first(annotations, namespace);
	container->runtime = json_get_str(annotations, "io.container.manager");
	if (streq(container->runtime, "libpod"))
		container->runtime = "podman";
	if (!container->runtime && json_get(annotations, "io.kubernetes.cri.container-type"))
		container->runtime = "containerd";
}

/* The path's start, up to the end of the pattern's first group; NULL if it does not match. */
static char *path_match(const char *path, const char *pattern)
{
	regmatch_t groups[2];
	regex_t compiled;
	int missed;

	if (!path || regcomp(&compiled, pattern, REG_EXTENDED))
		return NULL;
	missed = regexec(&compiled, path, ARRAY_SIZE(groups), groups, 0);
	regfree(&compiled);
	return missed ? NULL : xstrndup(path, groups[1].rm_eo);
}

/* Docker mounts these files from the container's own folder, wherever its data root is. */
static int docker_read(struct container *container, const cJSON *config, struct error *err)
{
	AUTO(free) char *folder = NULL, *path = NULL;
	const cJSON *mount, *settings;
	int ret;

	cJSON_ArrayForEach(mount, json_get(config, "mounts")) {
		/* With --network container:OTHER the same files come from the other's folder. */
		AUTO(free)
		char *own =
			path_match(json_get_str(mount, "source"),
				   "(/containers/)[0-9a-f]{64}/(hostname|hosts|resolv\\.conf)$");

		if (own && !folder)
			folder = MOVE(own);
	}
	if (!folder)
		return 0;
	path = xprintf("%s%s/config.v2.json", folder, container->id);
	ret = oci_document_read(path, &container->document, err);
	if (ret)
		return ret == -ENOENT ? 0 : ret;
	settings = json_get(container->document, "Config");
	container->runtime = "docker";
	container->name = json_get_str(container->document, "Name");
	if (container->name && *container->name == '/')
		container->name++;
	container->image = json_get_str(settings, "Image");
	json_get_pairs(settings, "Labels", &container->labels);
	return 0;
}

/* Podman's bundle lies in its storage. Its database does too, unless it was told otherwise. */
static int podman_read(struct container *container, const char *bundle, struct error *err)
{
	AUTO(free)
	char *root = path_match(bundle, "^(.*)/[^/]+-containers/[0-9a-f]{64}/userdata/?$");
	int ret;

	if (!root)
		return 0;
	ret = podman_settings_read(root, container->id, &container->document, err);
	if (ret == -ENOENT) {
		log_line("container %s is known only by its id and annotations: %s", container->id,
			 err->text);
		container->labels_unknown = true;
		return 0;
	}
	container->name = json_get_str(container->document, "name");
	container->image = json_get_str(container->document, "rootfsImageName");
	json_get_pairs(container->document, "labels", &container->labels);
	return ret;
}

/* An image's author chose some of them, so the prefix keeps them apart from the administrator's. */
static struct strlist labels_for_records(struct arena *arena, const struct container *container)
{
	AUTO(buf_free) struct buf kept = { 0 };
	size_t omitted = 0;

	STRLIST_EACH(pair, strlist_of(&container->labels)) {
		const char *prefixed = arena_printf(arena, "container.%s", pair);

		if (kept.len + strlen(prefixed) < RECORDED_LABELS_MAX)
			strlist_add(&kept, prefixed);
		else
			omitted++;
	}
	if (omitted)
		strlist_add(&kept, arena_printf(arena, "container_labels_omitted=%zu", omitted));
	if (container->labels_unknown)
		strlist_add(&kept, "container_labels_omitted=all");
	return strlist_copy(arena, strlist_of(&kept));
}

static struct strlist pairs_copy(struct arena *arena, const cJSON *object, const char *key)
{
	AUTO(buf_free) struct buf pairs = { 0 };

	json_get_pairs(object, key, &pairs);
	return strlist_copy(arena, strlist_of(&pairs));
}

bool container_is_pause(const cJSON *annotated)
{
	static const char *const type[] = { "io.kubernetes.cri.container-type",
					    "io.kubernetes.cri-o.ContainerType", NULL };
	const cJSON *annotations = json_get(annotated, "annotations");

	/* Podman passes an image's annotations on, and its author must not choose what is watched.
	 */
	if (streq(json_get_str(annotations, "io.container.manager"), "libpod"))
		return false;
	return streq(annotation_first(annotations, type), "sandbox");
}

int container_describe(struct arena *arena, const struct container_source *source,
		       struct message *message, struct error *err)
{
	/* Both engines name the bundle's folder after the container. */
	AUTO(free) char *up_to_id = path_match(source->bundle, "(/[0-9a-f]{64})(/userdata)?/?$");
	AUTO(container_free) struct container container = { .id = source->id };
	const cJSON *annotations = json_get(source->annotated, "annotations");
	const char *name = json_get_str(annotations, "cgwarden.io/name");
	bool long_id;
	int ret = 0;

	if (!container.id && up_to_id)
		container.id = strrchr(up_to_id, '/') + 1;
	long_id = container_id_is_long(container.id);
	annotations_read(&container, annotations);
	if (long_id && streq(container.runtime, "podman"))
		ret = podman_read(&container, source->bundle, err);
	else if (long_id && !container.runtime)
		ret = docker_read(&container, source->config, err);
	if (ret)
		return ret;

	/* The names of a pod's containers are unique only in that pod. */
	if (!name && container.pod && container.name)
		name = arena_printf(arena, "%.*s_%s", POD_NAME_SHOWN, container.pod,
				    container.name);
	if (!name)
		name = container.name;
	if (!name)
		name = container_short_id(arena, container.id);
	message->info.name = arena_strdup(arena, name ? name : container.id);
	message->info.container.id = arena_strdup(arena, container.id);
	message->info.container.runtime = arena_strdup(arena, container.runtime);
	message->info.container.image = arena_strdup(arena, container.image);
	message->info.container.pod = container.pod;
	message->info.container.namespace = container.namespace;
	message->annotations = pairs_copy(arena, source->annotated, "annotations");
	message->container_name = arena_strdup(arena, container.name);
	message->container_labels = strlist_copy(arena, strlist_of(&container.labels));
	message->info.labels = labels_for_records(arena, &container);
	return 0;
}
