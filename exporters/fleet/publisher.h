/* Writes the fleet replay's findings to their topic, keyed by sandbox. */
#pragma once

#include "exporters/fleet.h"
#include "exporters/kafka.h"

struct publisher {
	struct kafka_trouble trouble; /* first: it is the client's opaque */
	const struct fleet_options *options;
	rd_kafka_t *producer;
	rd_kafka_resp_err_t failure; /* the first */
	struct buf line;
};

/* Without a findings topic, all of these do nothing. */
int publisher_open(struct publisher *publisher, const struct fleet_options *options,
		   struct error *err);
void publisher_add(struct publisher *publisher, const struct event *original);
/* Returns 0 only if the brokers have every finding so far. */
int publisher_flush(struct publisher *publisher, struct error *err);
void publisher_close(struct publisher *publisher);
