/* Checks a sink's copy without the journal, by the digests in its seals (journal/digest.h). */
#pragma once

#include "exporters/audit/copy.h"

/* keys holds public keys, end to end. */
int audit_with_seals(struct audit *audit, const struct buf *keys, struct error *err);
