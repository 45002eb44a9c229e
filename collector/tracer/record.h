/*
 * From a record of the ring to an event, and to the changes in its sandbox's processes and hosts.
 * Nothing here touches BPF. An event points into the record, the decoder and the process table,
 * and lasts until the next call with that decoder.
 */
#pragma once

#include "collector/tracer/hosts.h"
#include "collector/tracer/processes.h"
#include "collector/tracer/tracer.h"
#include "common/linux/mounts.h"

struct part_view {
	const char *data; /* NULL if the record has no such part */
	uint16_t len;
	uint8_t flags;
};

struct parsed {
	const struct record *head;
	struct part_view parts[PART_TAGS];
	const char *other_names[OTHER_NAMES_MAX];
	size_t other_name_count;
	struct strlist argv;
};

/* What is known of one sandbox. */
struct sandbox_tables {
	struct process_source *source;
	struct table *processes;
	struct hosts *hosts;
	bool discovered; /* set when a process had to be looked up */
	const struct proc *ended; /* set when one exits or leaves */
	const struct proc *forked; /* set to the child of a fork */
};

struct decoder {
	struct buf text[PART_TAGS], truncated, answers, name;
	struct buf file_names; /* as the kernel tells them, with repeats */
	bool path_has_folders; /* the caller's string has, and any of them may be a link */
	struct mounts mounts;
	char *peer_exe;
	struct buf argv; /* of an exec at the lsm gate: as it will be, and not redacted */
	char ip[INET6_ADDRSTRLEN], mode[16];
	struct process draft; /* a process as an exec or an exit leaves it */
	struct program *draft_program;
	struct proc *ended;
};

void decoder_free(struct decoder *decoder);

/* False if the record is malformed. */
bool record_parse(const void *data, size_t len, struct parsed *record);
/* Fills all of traced that the record tells, but the time. False if it makes no event. */
bool record_decode(struct decoder *decoder, struct sandbox_tables *tables,
		   const struct parsed *record, struct traced *traced);

/* The event's process becomes proc as it would be after that exec, which a gate asks about. */
void decode_asked_exec(struct decoder *decoder, struct sandbox_tables *tables, struct proc *proc,
		       const struct process *exec, unsigned int cut, struct traced *traced);
/* Fills net.peer. The listener's start is zero if only its pid is known. */
void decode_peer(struct decoder *decoder, const struct table *processes, struct task_id listener,
		 struct event *event);
/* Adds the names of the fields in cut to the event's truncated. */
void decode_cut(struct decoder *decoder, unsigned int cut, struct event *event);
