/* What the Kafka sink and the fleet replay share in using librdkafka. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "common/base/buf.h"

DEFINE_AUTO(rd_kafka_conf_t *, rd_kafka_conf_destroy)

/* The opaque of every client made here. librdkafka's callbacks fill it, from rd_kafka_poll(). */
struct kafka_trouble {
	struct error err; /* the latest connection failure; empty if there was none */
	int64_t count;
};

/* A configuration that logs nothing, reports to trouble, and has a producer's safe defaults. */
rd_kafka_conf_t *kafka_conf_new(rd_kafka_type_t type, const char *brokers,
				struct kafka_trouble *trouble);
/* Applies "KEY=VALUE" pairs. An error names the key, and never a secret value. */
int kafka_conf_apply(rd_kafka_conf_t *conf, struct strlist properties, struct error *err);
/* The configuration stays the caller's. */
int kafka_client_new(rd_kafka_type_t type, const rd_kafka_conf_t *conf, rd_kafka_t **out,
		     struct error *err);
/* Fails what is unsent, with its delivery reports, and ends the producer. */
void kafka_producer_free(rd_kafka_t *producer);

#define KAFKA_TOPIC_RULE "a Kafka topic is up to 249 letters, digits, \".\", \"_\" and \"-\""
bool kafka_topic_valid(const char *topic);
