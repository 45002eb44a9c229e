/*
 * What a container is called, and where it comes from. Kubernetes' runtimes say so in annotations.
 * Docker and Podman do not, and cannot be asked while they hold the container's lock to start it,
 * so their own files are read instead.
 */
#pragma once

#include "common/base/json.h"
#include "common/protocol/message.h"

struct container_source {
	const char *id; /* NULL before the container is created */
	const char *bundle; /* its folder; may be NULL */
	const cJSON *config; /* the bundle's config.json; may be NULL */
	const cJSON *annotated; /* the object that has the annotations: its state, or config */
};

/* Whether it is the container that only holds a pod's namespaces, and runs nothing of the pod's. */
bool container_is_pause(const cJSON *annotated);

/*
 * Fills in what the message says of the container, as far as that is known. It fails if Docker's or
 * Podman's file is there but cannot be understood, since the container could otherwise get a weaker
 * profile than was meant for it.
 */
int container_describe(struct arena *arena, const struct container_source *source,
		       struct message *message, struct error *err);
