/* replay --kafka: the options that it adds to replay, and the run that takes replay's place. */
#pragma once

#include "cli/command.h"

/* clang-format off */
#define REPLAY_KAFKA_OPTIONS                                                                   \
	{ "kafka", "BROKERS", "read records from Kafka, in a consumer group", 0 },             \
	{ "topic", "TOPIC", "with --kafka: the topic to read", 0 },                            \
	{ "group", "GROUP", "with --kafka: the group that shares the work", 0 },               \
	{ "property", "NAME=VALUE", "with --kafka: a librdkafka setting; may be repeated", 0 },\
	{ "findings-topic", "TOPIC", "with --kafka: write records with findings there", 0 },   \
	{ "findings-format", "FORMAT", "of those: native (default), ocsf, ecs or cef", 0 },    \
	{ "until-end", NULL, "with --kafka: end when the group has scored what is there", 0 }
/* clang-format on */

/* Whether any of those options was given. */
bool replay_kafka_wanted(const struct cli *cli);
/* Returns the exit code. */
int replay_kafka(const struct cli *cli);
