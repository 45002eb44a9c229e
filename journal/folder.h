/* The names in a state folder that belong to the journal, and its segments in order. */
#pragma once

#include "journal/records.h"
#include "journal/seal.h"

#define JOURNAL_FOLDER "journal"
#define BUNDLES_FOLDER "bundles"
#define KEYS_FOLDER "keys"
#define PRIVATE_KEY_FILE KEYS_FOLDER "/journal.key"
#define PUBLIC_KEY_FILE "journal.pub"
#define HEAD_FILE "head"
#define SEGMENT_SUFFIX ".cgj"
#define BUNDLE_SUFFIX ".cgb"

struct segments {
	int64_t *numbers; /* rising */
	size_t count;
};

/* The journal folder for a path that is one, or is a state folder. It may not exist yet. */
char *folder_find(const char *path);
/* Replaces the list; a folder that does not exist has no segments. */
int folder_list(const char *folder, struct segments *segments, struct error *err);
int folder_sync(const char *folder);
void segments_free(struct segments *segments);

static inline void segments_free_auto(struct segments *segments)
{
	segments_free(segments);
}

char *segment_path(const char *folder, int64_t number);
/* A descriptor, or a negative errno. */
int segment_open(const char *folder, int64_t number, int flags);
int segment_header(const char *folder, int64_t number, struct file_header *header);

/* Calls visit for each block of records in the segment that has an undamaged summary. */
typedef void summary_visitor(void *context, int64_t segment, struct summary *summary);
int segment_summaries(const char *folder, int64_t number, summary_visitor *visit, void *context);

/* -ENOENT if there is none, -EBADMSG if it is no seal. The signature is not checked. */
int head_read(const char *folder, struct seal *head);

/* Fills err for a file that cannot be read, with the mend if permission is lacking. */
int error_reading(struct error *err, int code, const char *path);
