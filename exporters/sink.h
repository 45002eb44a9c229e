/*
 * A sink is one entry of the "exporters" section: a destination, a format and a selection. Its type
 * knows one protocol and nothing of the journal, cursors or retries, which are the sender's
 * (exporters/sender.h). After configure(), only the sender's thread calls it.
 */
#pragma once

#include <stdatomic.h>

#include "common/protocol/config.h"
#include "exporters/batch.h"
#include "exporters/format.h"
#include "exporters/selection.h"

struct sink {
	const struct sink_type *type;
	const char *name; /* names its cursor */
	const char *destination; /* set by configure(); may hold a secret, so it is never shown */
	const struct format *format;
	/* If set by configure(), it stands in for the format's write(). */
	void (*write)(const struct sink *sink, struct buf *out, const struct event *event);
	struct sink_selection selection;
	int64_t batch_records, batch_bytes;
	int64_t max_record_size; /* long values are cut to fit it; 0: never */
	bool describe_once; /* see common/record/described.h */
	bool prompts; /* it gets what people typed to their agents */
	int64_t timeout; /* of one request */
	atomic_bool stopping; /* every wait looks at it several times a second */
	void *self; /* the type's own: self_size zeroed bytes */
	struct arena arena;
};

/* One call of send(). The records are in journal order, and all pending. */
struct delivery {
	struct record **records;
	size_t count;
	struct error err;
	int64_t retry_after; /* nanoseconds that the destination asked for */
	int64_t dropped; /* records that it refused without saying which; err says why */
};

struct sink_type {
	const char *name;
	const char *const *keys; /* beyond those of every sink */
	const char *default_format;
	const char *own_format; /* a name that configure() deals with */
	size_t self_size;
	int64_t batch_records, batch_bytes;
	/* Checks the settings and reads secrets. It connects to nothing. */
	int (*configure)(struct sink *sink, const struct config *config, const struct yaml *node,
			 struct error *err);
	/* Optional: starts sending and returns. send() follows with the same delivery. */
	void (*offer)(struct sink *sink, struct delivery *delivery);
	/*
	 * Accepts or refuses records and returns 0, or returns a negative errno for those left
	 * pending. -E2BIG and -EBADMSG mean that they are too large together, or that one of them
	 * is unacceptable: they come again in halves, and one that fails alone is set aside. After
	 * any other error they come again later.
	 */
	int (*send)(struct sink *sink, struct delivery *delivery);
	void (*close)(struct sink *sink); /* also after a failed configure() */
};

extern const struct sink_type kafka_sink, opensearch_sink, elasticsearch_sink, splunk_sink;
extern const struct sink_type syslog_sink, otlp_sink, webhook_sink, file_sink;

/* Makes the sinks of the "exporters" section, with distinct names. */
int sinks_parse(const struct config *config, struct sink ***out, size_t *count, struct error *err);
void sink_free(struct sink *sink);

/* Appends the record as this sink gets it. True if values had to be cut to fit its size. */
bool sink_write(const struct sink *sink, struct buf *out, const struct event *event);
/* The record as a JSON value: itself, or a string if its format is not JSON. */
void sink_add_json(const struct sink *sink, struct buf *out, const char *key,
		   const struct record *record);
/* False if the sink is stopped meanwhile. */
bool sink_sleep(const struct sink *sink, int64_t ns);

/* Accepts every record that is still pending. */
void delivery_accept(struct delivery *delivery);
