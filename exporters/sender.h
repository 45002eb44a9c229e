/*
 * A sender is the thread that serves one sink. It holds the sink's lock, reads from its cursor, and
 * moves that cursor past a batch only when every record of it is accepted or set aside. It keeps
 * two batches at most. While another process has the lock, it waits to take over.
 */
#pragma once

#include "exporters/sink.h"

#define NO_ANSWER "it gives no answer"

struct sender;

/* Both state and sink must outlive it. */
int sender_start(const char *state, struct sink *sink, struct sender **out, struct error *err);
/* Set the sink's stopping first, for all senders, so that they end together. */
void sender_free(struct sender *sender);
/* Someone is waiting: keep the stored cursor current, and retry sooner. */
void sender_hurry(struct sender *sender);
/* Whether the stored cursor can be believed: it is checked against the journal, or another's. */
bool sender_has_started(const struct sender *sender);
