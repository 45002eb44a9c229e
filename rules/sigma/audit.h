/*
 * An event in the words of auditd, for Sigma rules with "service: auditd". auditd writes several
 * records for one call, so an event has several types, and it stands for any call of its kind.
 */
#pragma once

#include "rules/sigma/view.h"

#define VIEWS_AUDITED (BIT(VIEW_EXEC) | VIEWS_FILE | VIEWS_NET)

struct strlist audit_types(enum view view);
/* change is the event's file.change. With NULL, these are all the calls that the view can be. */
struct strlist audit_calls(enum view view, const char *change);
const char *audit_name_type(const struct event *event);
/* The argument with that decimal index, or NULL. */
const char *audit_argument(struct strlist argv, const char *index);
