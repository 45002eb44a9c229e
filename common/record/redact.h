/*
 * Replaces secrets in arguments and URLs with "[redacted]", before an event is made of them.
 *
 * Rules read the result, and a sandbox chooses the input. So only what cannot be more than a value
 * goes: never an option, a path, a URL's host, or shell syntax that would run something.
 * docs/forensics.md lists what is recognised. A redactor is for one thread.
 */
#pragma once

#include "common/base/yaml.h"

struct redactor;

/* patterns is the "redact" section, a list of PCRE2 patterns, or NULL. */
int redactor_new(const struct yaml *patterns, struct redactor **out, struct error *err);
void redactor_free(struct redactor *redactor);
DEFINE_AUTO(struct redactor *, redactor_free)

/* Appends the arguments, as many as came in, to a strlist. */
void redact_argv(struct redactor *redactor, struct strlist argv, struct buf *out);
/*
 * A shell takes an unquoted URL with "?" in it for a pattern, and tries to open its start as a
 * folder. If the path holds such a URL with a secret, this replaces out's text and returns true.
 */
bool redact_url_in_path(struct redactor *redactor, const char *path, struct buf *out);
