/*
 * Finds words in a tool's result that address the model and try to steer it. These are patterns of
 * the usual English phrases, so they miss a reworded attack, and match a text that only discusses
 * one. docs/tool-calls.md has the measured rates.
 */
#pragma once

#include "common/base/buf.h"

#define MARK_SECRET "secret"
#define MARK_INJECTION "injection"

/* Whether the text has such words. If so, it says where the first ones are. For any thread. */
bool injection_find(const char *text, size_t *start, size_t *len);
