/*
 * Containers, in two steps. Before one is created its configuration may be prepared: it gets our
 * hook, and a seccomp filter whose listener the runtime hands to the control socket. The hook then
 * enrols it, with or without that filter, before its first program starts.
 */
#pragma once

#include "sandbox-hooks/oci/document.h"

#define OCI_WATCH_ANNOTATION "cgwarden.io/watch"

/*
 * Appends the new configuration, which has a filter only if the collector wants one for it. bundle
 * may be NULL; with it, a Docker or Podman container can be chosen by its name or image.
 */
int oci_prepare(const char *state, const char *bundle, const struct buf *config, struct buf *out,
		struct error *err);
/* container_state is what the runtime gives a createRuntime or prestart hook. */
int oci_enrol(const char *state, const struct buf *container_state, struct error *err);
/* The path by which an engine can run this program, to be freed; NULL with errno set. */
char *oci_own_path(void);
