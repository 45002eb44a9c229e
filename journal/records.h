/*
 * Blocks of records: a summary that lets a query skip the block, and a body in which each sandbox
 * and process is spelled out once and records refer to them by number.
 */
#pragma once

#include "common/base/table.h"
#include "common/record/event.h"
#include "journal/block.h"

#define BLOCK_MAX_RECORDS 65536
#define STAMP_SLOTS 256

enum definition_type {
	DEFINE_ORIGIN = 1,
	DEFINE_SANDBOX,
	DEFINE_PROCESS,
};

struct tally {
	uint64_t records, findings, interventions; /* each counts records */
};

struct summary {
	int64_t first_seq, last_seq, earliest, latest;
	uint64_t kinds; /* a mask of 1 << kind */
	struct journal_mark mark;
	struct tally tally;
	struct cursor sandboxes, containers; /* for summary_next_sandbox() */
	uint64_t sandboxes_left;
};

struct sandbox_summary {
	const char *id, *name;
	const char *container; /* its short id, or NULL */
	struct tally tally;
};

int summary_parse(const struct block *block, struct summary *summary);
bool summary_next_sandbox(struct summary *summary, struct sandbox_summary *sandbox);

static inline void tally_add(struct tally *total, const struct tally *more)
{
	total->records += more->records;
	total->findings += more->findings;
	total->interventions += more->interventions;
}

/* The parts of one sort that a block has defined. */
struct dictionary {
	size_t count;
	struct table numbers; /* by packed bytes */
	struct {
		uint64_t stamp;
		size_t number;
	} recent[STAMP_SLOTS];
};

/* It starts out zeroed. */
struct packer {
	struct summary summary;
	struct buf definitions, times, rows, scratch;
	struct dictionary sandboxes, processes;
	struct sandbox_summary *tallies; /* by number, from 0 */
	size_t tally_count;
	struct arena arena;
	char *host, *prefix; /* the latest origin; they outlast the block */
	size_t prefix_len, origins;
	int64_t time;
};

void packer_add(struct packer *packer, const struct event *event);
/* Whether the block has reached the size at which it should end; then, at which it must. */
bool packer_full(const struct packer *packer);
bool packer_overfull(const struct packer *packer);
/* Appends the block to out, unless it is empty, and starts the next. */
void packer_finish(struct packer *packer, struct journal_mark mark, struct chain *chain,
		   struct buf *out);
void packer_free(struct packer *packer);

struct definition {
	struct cursor packed;
	void *part; /* unpacked at its first use */
};

struct definitions {
	struct definition *items;
	size_t count, room;
};

/* It starts out zeroed. */
struct unpacker {
	struct buf body, id;
	struct cursor times, rows;
	struct definitions origins, sandboxes, processes;
	struct arena block_arena, record_arena;
	int64_t seq, time;
	size_t origin, process;
	const struct sandbox_info *sandbox;
	struct cursor fields;
};

/* These return -EBADMSG for damage. After it, the unpacker is at the end of the block. */
int unpacker_start(struct unpacker *unpacker, struct scanner *scanner, struct block *block);
/* Moves to the next record and sets seq, time and sandbox; 0 at the end of the block, else 1. */
int unpacker_advance(struct unpacker *unpacker);
/* The whole of that record. It lasts until the unpacker moves. */
int unpacker_event(struct unpacker *unpacker, struct event *event);
void unpacker_free(struct unpacker *unpacker);
