#include "exporters/fleet/publisher.h"

#include "exporters/formats/mapping.h"
#include "exporters/shorten.h"

#define POLL_MS 100
#define PATIENCE (120 * NS_PER_SEC)
#define SHORTEN_TO 4096

static void on_delivery(rd_kafka_t *producer UNUSED, const rd_kafka_message_t *message,
			void *opaque)
{
	struct publisher *publisher = opaque;

	publisher->failure = publisher->failure ?: message->err;
}

int publisher_open(struct publisher *publisher, const struct fleet_options *options,
		   struct error *err)
{
	publisher->options = options;
	if (!options->findings_topic)
		return 0;

	AUTO(rd_kafka_conf_destroy)
	rd_kafka_conf_t *conf =
		kafka_conf_new(RD_KAFKA_PRODUCER, options->brokers, &publisher->trouble);

	rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
	return kafka_conf_apply(conf, options->properties, err) ?:
		       kafka_client_new(RD_KAFKA_PRODUCER, conf, &publisher->producer, err);
}

static rd_kafka_resp_err_t produce(struct publisher *publisher, const struct event *event)
{
	const char *key = (event->sandbox ? event->sandbox->id : event->host) ?: "";

	buf_truncate(&publisher->line, 0);
	publisher->options->findings_format->write(&publisher->line, event);
	return rd_kafka_producev(publisher->producer,
				 RD_KAFKA_V_TOPIC(publisher->options->findings_topic),
				 RD_KAFKA_V_KEY(key, strlen(key)),
				 RD_KAFKA_V_VALUE(publisher->line.data, publisher->line.len),
				 RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_END);
}

/*
 * A replay stops nothing, and a SIEM already has the original under its id. So what is published is
 * a record of its own, which points to the original. Its id is stable, for a repeat to be known by.
 */
static const struct event *rescored(struct arena *arena, const struct event *original,
				    const char *group)
{
	struct event *event = arena_alloc(arena, sizeof(*event));

	*event = *original;
	if (original->id)
		event->id = arena_printf(arena, "%s" RESCORED_INFIX "%s", original->id, group);
	event->ref = original->id;
	event->reason = arena_printf(arena, "rescored by consumer group %s", group);
	event->enforced = FLAG_FALSE;
	event->snapshot = FLAG_UNSET;
	return event;
}

void publisher_add(struct publisher *publisher, const struct event *original)
{
	AUTO(arena_free) struct arena arena = { 0 };

	if (!publisher->producer || publisher->failure)
		return;

	const struct event *event = rescored(&arena, original, publisher->options->group);
	rd_kafka_resp_err_t code = produce(publisher, event);

	if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL && !publisher_flush(publisher, NULL))
		code = produce(publisher, event);
	/* One long command must not stop a whole group at its offset. */
	if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
		code = produce(publisher, event_shorten(&arena, event, SHORTEN_TO));
	publisher->failure = publisher->failure ?: code;
}

int publisher_flush(struct publisher *publisher, struct error *err)
{
	int64_t deadline = clock_monotonic_ns() + PATIENCE;

	while (publisher->producer && !publisher->failure &&
	       rd_kafka_flush(publisher->producer, POLL_MS)) {
		if (*publisher->options->stop)
			deadline = MIN(deadline, clock_monotonic_ns() + 5 * NS_PER_SEC);
		if (clock_monotonic_ns() > deadline)
			publisher->failure = RD_KAFKA_RESP_ERR__TIMED_OUT;
	}
	if (!publisher->failure)
		return 0;
	return error_set(
		err, -EIO,
		"cannot write findings to topic %s: %s; the group goes on from its last commit when you start this again",
		publisher->options->findings_topic, rd_kafka_err2str(publisher->failure));
}

void publisher_close(struct publisher *publisher)
{
	if (publisher->producer)
		kafka_producer_free(MOVE(publisher->producer));
	buf_free(&publisher->line);
}
