/*
 * The copy of the records that a sink holds, as it comes back from a search. It can be checked
 * against the journal (with_journal.h), or against the digests in its own seals (with_seals.h).
 * This is what both share. Faults are no error: they are noted and counted.
 */
#pragma once

#include "exporters/format.h"
#include "journal/verify.h"

/* Each counts records, and a repeat counts once. */
struct audit_result {
	int64_t faults;
	int64_t verified; /* they are as they were written */
	int64_t cut; /* of those, the ones whose long values the sink cut short */
	int64_t other_version; /* of those, the ones whose derived fields could not be checked */
	int64_t foreign; /* of another host, or made by a sink or a replay */
	int64_t unchecked; /* the journal no longer has them, or no seal covers them */
	int64_t left_out; /* the copy lacks them, as a sink's selection would */
};

struct audit {
	const char *path; /* of the copy: JSON text in any format that can be read back */
	void (*note)(void *context, const struct verify_note *note);
	void *context;
	struct audit_result result;
};

/* What messages call the copy. */
const char *audit_name(const struct audit *audit);
/* id names the record, and may be NULL. */
PRINTF(4, 5)
void audit_fault(struct audit *audit, const char *id, int64_t seq, const char *fmt, ...);

/* Returns 0 or a negative errno. The record is the visitor's to alter, and lives in the arena. */
typedef int audit_visit(void *context, struct arena *arena, const cJSON *document,
			struct event *event, struct error *err);
/* Visits each record that claims to be from a journal. What cannot be read is a fault. */
int audit_read(struct audit *audit, audit_visit *visit, void *context, struct error *err);

/*
 * An ECS or OCSF document says much twice, and an analyst reads the fields that the way back does
 * not. This appends the path of the first that does not follow from the record, if there is one.
 */
void document_find_contradiction(const cJSON *document, const struct event *event,
				 struct buf *path);
/* Whether another version of cgwarden wrote it, which may have derived those fields otherwise. */
bool document_is_of_other_version(const cJSON *document);
/* The record as a document of the format. The caller frees it. */
cJSON *document_of(const struct format *format, const struct event *event);
/* Whether whole has all that part has, at any depth. If not, path gains the first that differs. */
bool json_holds(const cJSON *whole, const cJSON *part, struct buf *path);
