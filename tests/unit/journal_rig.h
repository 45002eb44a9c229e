/* A journal in a scratch folder, written as the collector writes it, for the journal's suites. */
#pragma once

#include "journal/folder.h"
#include "journal/reader.h"
#include "journal/verify.h"
#include "journal/writer.h"
#include "tests/unit/unit.h"

struct rig {
	char *state, *folder;
	struct journal *journal;
	int64_t seq;
	uint64_t seed;
	struct arena arena;
	struct buf written; /* every record, as JSON lines */
};

struct reading {
	int64_t records, damage, checkpoints, first_seq, last_seq;
	struct error error; /* of the last damage */
};

/* settings is YAML, or NULL. */
struct rig *rig_new(const char *settings);
void rig_free(struct rig *rig);
DEFINE_AUTO(struct rig *, rig_free)

/* Opens the journal and starts a segment, as a collector does. */
void rig_start(struct rig *rig, const char *settings);
void rig_stop(struct rig *rig);
void rig_rotate(struct rig *rig);
/* Numbers the event, and gives it a time unless it has one. */
void rig_append(struct rig *rig, struct event *event);
/* Appends the notices, and flushes. */
void rig_flush(struct rig *rig);
/* One block of opens of random paths by the sandbox. */
void rig_block(struct rig *rig, const char *sandbox, int count);
const struct sandbox_info *rig_sandbox(struct rig *rig, const char *name);
const char *rig_segment(struct rig *rig, int64_t number);

/* Reads what there is; json, which may be NULL, receives the records. */
struct reading drain(struct reader *reader, struct buf *json);
struct reading read_path(const char *path, const struct reader_query *query, struct buf *json);
/* first_fault may be NULL. */
struct verify_result verify_path(const char *path, struct verify_options options,
				 struct error *first_fault);

void load_file(const char *path, struct buf *bytes);
void store_file(const char *path, const void *data, size_t len);
