/* A mask of gate classes as a JSON array of their names. */
#pragma once

#include "common/base/json.h"

unsigned int classes_from_json(const cJSON *names);
void classes_to_json(struct buf *out, const char *key, unsigned int classes);
