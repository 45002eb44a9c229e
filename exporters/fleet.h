/*
 * Scores a Kafka topic of records as one member of a consumer group.
 *
 * Records are keyed by sandbox, so each partition can be scored alone, and the scorer's state is a
 * function of the topic. None of it is stored: with each committed offset goes a note of where the
 * oldest sandbox still in play began, and whoever is given the partition next scores from there in
 * silence. Results are out before their offset is committed, so a crash can only repeat some.
 */
#pragma once

#include <signal.h>

#include "exporters/format.h"

struct fleet_scorer {
	/* Starts, or starts again with no state. */
	int (*reset)(void *context, struct error *err);
	/* Overwrites the record's decision, and prints it if report. 1 if it is one to publish. */
	int (*score)(void *context, struct event *event, bool report, struct error *err);
	/* Returns once all that was printed is out. */
	int (*flush)(void *context, struct error *err);
	void *context;
};

struct fleet_options {
	const char *brokers, *topic, *group;
	struct strlist properties; /* "KEY=VALUE", for librdkafka */
	const char *findings_topic; /* may be NULL */
	const struct format *findings_format;
	bool until_end; /* until the group has scored what the topic held at the start */
	const volatile sig_atomic_t *stop;
	struct fleet_scorer scorer;
};

int fleet_run(const struct fleet_options *options, struct error *err);
