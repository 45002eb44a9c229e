/* Replaces secrets in arguments and URLs with "[redacted]", before an event is made of them. */
#pragma once

#include "common/yaml.h"

struct redactor;

/* patterns is the "redact" section, a list of PCRE2 patterns, or NULL. */
int redactor_new(const struct yaml *patterns, struct redactor **out, struct error *err);
void redactor_free(struct redactor *redactor);
DEFINE_AUTO(struct redactor *, redactor_free)

/* Appends the arguments, as many as came in, to a strlist. */
void redact_argv(struct redactor *redactor, struct strlist argv, struct buf *out);
