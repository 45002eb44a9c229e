/*
 * What the collector and the snapshot worker say to each other. The collector sends a job, with a
 * socket on which the job's process sends reports, and perhaps a descriptor of the client that
 * asked (common/protocol/snapshot_client.h). Both ends are always the same release.
 */
#pragma once

#include "common/base/codec.h"
#include "common/base/json.h"
#include "common/protocol/config.h"
#include "common/protocol/message.h"

#define SNAPSHOT_FOLDER "snapshots" /* in the state folder */
#define SNAPSHOT_UNRECORDED SNAPSHOT_FOLDER "/unrecorded"
#define SNAPSHOT_MESSAGE_MAX (128 << 10)
#define SNAPSHOT_ID_DIGITS 8
#define WORKSPACE_MAX_SIZE_DEFAULT 2000000000LL

/* Why a snapshot was taken. */
#define CAUSE_START "start"
#define CAUSE_CALL "call" /* before a call, which waited for it */
#define CAUSE_PROMPT "prompt"
#define CAUSE_MANUAL "manual"
#define CAUSE_UNDO "undo"

/* The configuration's "snapshots" section. */
struct snapshot_settings {
	int64_t max_size, max_age;
	const char *key_file; /* absolute; NULL for the one that is made in the state folder */
};

/* The key file's name lives in the configuration's arena. */
int snapshot_settings_parse(struct config *config, struct snapshot_settings *out,
			    struct error *err);

/* What a sandbox's snapshots are taken of. Each snapshot stores it: docs/snapshot-format.md. */
struct workspace {
	const char *sandbox_id, *sandbox_name, *profile;
	const char *path; /* as the sandbox sees it */
	struct strlist exclude;
	int64_t max_size;
	int64_t owner; /* the uid that started the sandbox */
	const char *cgroup;
	int64_t cgroup_id;
	/* The worker learns this from one of the sandbox's processes, for the first snapshot. */
	struct workspace_access {
		int64_t uid, gid;
		struct strlist groups; /* decimal */
		int64_t root_mount, root_inode; /* of the processes' root folder */
		const char *host_path; /* NULL if only those processes can reach it */
		bool through_init; /* host_path is below /proc/1/root */
	} access;
};

void workspace_codec(struct codec *codec, struct workspace *workspace);

enum snapshot_action {
	SNAPSHOT_LIST,
	SNAPSHOT_TAKE,
	SNAPSHOT_DIFF,
	SNAPSHOT_UNDO,
	SNAPSHOT_EXPIRE,
};

struct snapshot_job {
	int64_t action; /* an enum snapshot_action */
	struct snapshot_settings settings;
	const char *sandbox; /* a name, an id or the start of one */
	int64_t caller; /* a uid: all but 0 may reach only their own sandboxes */
	const char *by;
	struct workspace live; /* with a sandbox_id, if the collector knows the sandbox */
	struct strlist live_ids; /* sandboxes whose first snapshots are the last to make room */

	/* To take one. */
	const char *cause, *ref;
	int64_t pid; /* one of the sandbox's processes, or 0 */
	bool even_at_home; /* the profile asks for snapshots in so many words */
	const char *series; /* the one that this continues, unless there is new work */
	int64_t discarded_until; /* what changed up to this time is the series' own doing */

	/* To compare and to undo. */
	const char *snapshot; /* NULL: the usual one */
	struct strlist paths; /* relative to the workspace, or absolute; none means all */
	bool patch, dry_run;
	int64_t limit; /* of items; negative for none */
};

void snapshot_job_codec(struct codec *codec, struct snapshot_job *job);
/* The job that a client's message asks for, for a caller of 0. It points into the message. */
int snapshot_job_from_message(const struct message *message, struct snapshot_job *job,
			      struct error *err);

enum snapshot_report_type {
	REPORT_ALIVE, /* at the start, and several times a second while work goes on */
	REPORT_READ, /* the workspace has been read; only syncing is left */
	REPORT_RECORD,
	REPORT_DONE,
};

struct snapshot_report {
	int64_t type; /* an enum snapshot_report_type */
	int64_t pid;
	const char *record; /* a packed event */
	size_t record_len;

	/* When a snapshot is done. */
	bool unwanted; /* no failure: the workspace is a home folder, or nothing waits any more */
	const char *id; /* NULL if it failed */
	const char *series;
	const char *reason; /* why it failed, or is not complete */
	struct strlist unsaved; /* the paths that it lacks; "" stands for too many to list */
};

void snapshot_report_codec(struct codec *codec, struct snapshot_report *report);
