/* Finds where a journal ends when a collector starts, and sets aside what a crash left unfinished.
 */
#pragma once

#include "journal/outbox.h"
#include "journal/seal.h"

struct journal_end {
	/* As the next segment's header will have it, but with the number of the last. */
	struct file_header at;
	struct chain chain;
	int64_t size; /* of the last segment, if it can be written on; else 0 */
	bool unsealed;
	struct seal seal; /* the last in that segment; segment 0 if there is none */
	struct seal head;
	bool head_is_new; /* there was none that could be trusted */
};

/* What it finds amiss becomes a notice. */
int journal_recover(const char *folder, const struct signing_key *key, struct outbox *outbox,
		    struct journal_end *end, struct error *err);
