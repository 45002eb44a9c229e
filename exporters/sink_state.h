/*
 * What is stored about each sink, in STATE/exporters:
 *
 *   NAME.cursor    one JSON object, replaced whole: how far the sink has the journal, and counts
 *   NAME.select    the selection that it last ran with, by which other processes count its lag
 *   NAME.lock      locked by the one process that sends to the sink and writes the other files
 *   NAME.rejected  JSON lines: the records that the sink refused for good, each with the reason
 *   sinks          the names last configured, one a line, so that a removed sink is not "behind"
 */
#pragma once

#include "common/base/buf.h"

#define CURSOR_VERSION 1

/* Every record up to seq is delivered, set aside, not selected or reported in a gap. */
struct position {
	char type[16];
	int64_t seq;
	char id[64]; /* of that record, to tell another journal from this one; may be empty */
	int64_t delivered, rejected, errors;
	struct error last_error; /* empty once the sink works again */
	int64_t updated;
};

/* Without a cursor, a sink is at zero. -EBADMSG if damaged, -ENOTSUP if from a later release. */
int sink_state_load(const char *state, const char *name, struct position *out, struct error *err);
int sink_state_load_selection(const char *state, const char *name, struct buf *text);
/* The next four are for the holder of the lock. sink_state_lock() yields a descriptor, or -EAGAIN.
 */
int sink_state_lock(const char *state, const char *name, struct error *err);
int sink_state_save(const char *state, const char *name, struct position *position,
		    struct error *err);
int sink_state_save_selection(const char *state, const char *name, const struct buf *text,
			      struct error *err);
/* Appends lines durably. Beyond 64 MiB the file becomes NAME.rejected.1, and a new one starts. */
int sink_state_set_aside(const char *state, const char *name, const struct buf *lines,
			 struct error *err);
char *sink_state_path(const char *state, const char *name,
		      const char *suffix); /* the caller frees */

int sink_state_set_sinks(const char *state, struct strlist names, struct error *err);
/* Appends to a strlist the sinks last configured, and any other that a process is serving. */
void sink_state_list(const char *state, struct buf *names);
bool sink_state_is_locked(const char *state, const char *name);
/* Writes the members that a cursor and a status share, into an object that is open. */
void position_to_json(struct buf *json, const struct position *position);
