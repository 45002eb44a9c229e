/*
 * Containers, in two steps. Before one is created its configuration may be prepared: it gets our
 * hook, and a seccomp filter whose listener the runtime hands to the control socket. The hook then
 * enrols it, with or without that filter, before its first program starts.
 */
#pragma once

#include "common/base/buf.h"

#define OCI_DOCUMENT_MAX (16 << 20)
#define OCI_WATCH_ANNOTATION "cgwarden.io/watch"

/* Appends the new configuration. It has a filter only if the collector wants one for it. */
int oci_prepare(const char *state, const struct buf *config, struct buf *out, struct error *err);
/* container_state is what the runtime gives a createRuntime or prestart hook. */
int oci_enrol(const char *state, const struct buf *container_state, struct error *err);
