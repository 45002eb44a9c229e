/* A view is a kind of event, with opens split by access. A Sigma category is a set of views. */
#pragma once

#include "common/record/event.h"

enum view {
	VIEW_EXEC,
	VIEW_EXIT,
	VIEW_READ,
	VIEW_WRITE,
	VIEW_DELETE,
	VIEW_RENAME,
	VIEW_CHANGE,
	VIEW_CONNECT,
	VIEW_LISTEN,
	VIEW_DNS,
	VIEW_PRIVILEGE,
	VIEW_SIGNAL,
	VIEW_USAGE,
	VIEW_TOOL_CALL,
	VIEW_TOOL_RESULT,
	VIEW_FLOW,
	VIEW_COUNT,
};

#define BIT(number) (1ULL << (number))
#define VIEWS_ALL (BIT(VIEW_COUNT) - 1)
#define VIEWS_OPEN (BIT(VIEW_READ) | BIT(VIEW_WRITE))
#define VIEWS_MODIFY (BIT(VIEW_WRITE) | BIT(VIEW_DELETE) | BIT(VIEW_RENAME) | BIT(VIEW_CHANGE))
#define VIEWS_NET (BIT(VIEW_CONNECT) | BIT(VIEW_LISTEN) | BIT(VIEW_FLOW))
#define VIEWS_TRAFFIC (BIT(VIEW_USAGE) | BIT(VIEW_FLOW))
#define VIEWS_TOOL (BIT(VIEW_TOOL_CALL) | BIT(VIEW_TOOL_RESULT))
#define VIEWS_FILE (VIEWS_OPEN | VIEWS_MODIFY)

enum view view_of(const struct event *event); /* VIEW_COUNT if rules do not see it */
struct event view_event(enum view view); /* the emptiest event of that view */
/* The views of a category; 0 for an unknown one, and err then suggests another. */
unsigned int category_views(const char *category, struct error *err);
const char *view_category(enum view view); /* NULL for VIEW_COUNT */
