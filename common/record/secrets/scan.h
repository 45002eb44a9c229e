/* The built-in half of common/record/redact.h: where in a command line the secrets are. */
#pragma once

#include "common/record/secrets/words.h"

/* Appends a struct span for each, in order and without overlaps. argv must end in a NUL. */
void secrets_find(struct strlist argv, struct buf *spans);
