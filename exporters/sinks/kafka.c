/*
 * Kafka, through an idempotent producer, keyed by sandbox. Only a delivery report accepts a record.
 *
 * Messages point into the batch, so send() returns only when none is in flight. When the brokers
 * stay away, it ends the producer and the sender sends the rest again later. Each partition then
 * has a prefix of what was sent, so the order holds once repeats are dropped.
 */
#include "exporters/kafka.h"

#include "exporters/settings.h"
#include "exporters/sink.h"

#define POLL_MS 50
/* How long a connection may fail before that is reported; librdkafka retries meanwhile. */
#define TROUBLE_GRACE (2 * NS_PER_SEC)

struct kafka_sink {
	struct kafka_trouble trouble; /* first: it is the client's opaque */
	rd_kafka_conf_t *conf;
	const char *brokers, *topic_name;
	rd_kafka_t *producer; /* made for the first record, and again after a failure */
	rd_kafka_topic_t *topic;
	size_t produced; /* of the current delivery */
	size_t in_flight;
	rd_kafka_resp_err_t failure; /* the first of the current delivery */
};

static void on_delivery(rd_kafka_t *producer UNUSED, const rd_kafka_message_t *message,
			void *opaque)
{
	struct kafka_sink *self = opaque;
	struct record *record = message->_private;

	self->in_flight--;
	if (!message->err)
		record->state = RECORD_ACCEPTED;
	else if (!self->failure)
		self->failure = message->err;
}

static int apply_properties(struct kafka_sink *self, const struct config *config,
			    const struct yaml *properties, struct error *err)
{
	int ret = setting_map(properties, err);

	if (ret)
		return ret;
	YAML_EACH(member, properties) {
		AUTO(buf_free) struct buf pair = { 0 };
		struct error why;

		if (setting_member(config, member, &pair, err))
			return -EINVAL;
		if (streq(member->key, "delivery.report.only.error") ||
		    streq(member->key, "transactional.id"))
			return yaml_error(member, err,
					  "the Kafka sink cannot work with \"%s\": remove it",
					  member->key);
		if (kafka_conf_apply(self->conf, strlist_of(&pair), &why))
			return yaml_error(member, err, "%s", why.text);
	}
	return 0;
}

static int kafka_configure(struct sink *sink, const struct config *config, const struct yaml *node,
			   struct error *err)
{
	struct kafka_sink *self = sink->self;
	AUTO(buf_free) struct buf listed = { 0 }, brokers = { 0 };
	const char *topic = "cgwarden";

	if (yaml_strings(yaml_get(node, "brokers"), &listed, err) ||
	    yaml_str(yaml_get(node, "topic"), &topic, err))
		return -EINVAL;
	strlist_join(&brokers, strlist_of(&listed), ',');
	if (!brokers.len)
		return yaml_error(
			node, err,
			"this exporter needs \"brokers\", such as brokers: \"localhost:9092\"");
	if (!kafka_topic_valid(topic))
		return yaml_error(yaml_get(node, "topic"), err, KAFKA_TOPIC_RULE);
	self->brokers = arena_strdup(&sink->arena, brokers.data);
	self->topic_name = arena_strdup(&sink->arena, topic);
	sink->destination = arena_printf(&sink->arena, "%s/%s", self->brokers, topic);
	self->conf = kafka_conf_new(RD_KAFKA_PRODUCER, self->brokers, &self->trouble);
	rd_kafka_conf_set_dr_msg_cb(self->conf, on_delivery);
	return apply_properties(self, config, yaml_get(node, "properties"), err);
}

static void disconnect(struct kafka_sink *self)
{
	if (self->topic)
		rd_kafka_topic_destroy(MOVE(self->topic));
	if (self->producer)
		kafka_producer_free(MOVE(self->producer));
	self->in_flight = 0;
}

static int connect_producer(struct kafka_sink *self, struct error *err)
{
	if (self->producer)
		return 0;

	int ret = kafka_client_new(RD_KAFKA_PRODUCER, self->conf, &self->producer, err);

	if (ret)
		return ret;
	self->topic = rd_kafka_topic_new(self->producer, self->topic_name, NULL);
	if (self->topic)
		return 0;
	ret = error_set(err, -EINVAL, "cannot use topic %s: %s; check the properties",
			self->topic_name, rd_kafka_err2str(rd_kafka_last_error()));
	disconnect(self);
	return ret;
}

/* Queues records until the delivery ends or the queue is full. */
static void produce(struct kafka_sink *self, struct delivery *delivery)
{
	for (; self->produced < delivery->count && !self->failure; self->produced++) {
		struct record *record = delivery->records[self->produced];
		const char *key = *record->sandbox_id ? record->sandbox_id : record->host;

		if (!rd_kafka_produce(self->topic, RD_KAFKA_PARTITION_UA, 0, (void *)record->data,
				      record->len, key, strlen(key), record)) {
			self->in_flight++;
		} else if (rd_kafka_last_error() == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) {
			record_refuse(
				record,
				"too large for Kafka: %zu bytes is beyond the property message.max.bytes",
				record->len);
		} else if (rd_kafka_last_error() == RD_KAFKA_RESP_ERR__QUEUE_FULL &&
			   self->in_flight) {
			return;
		} else {
			self->failure = rd_kafka_last_error();
		}
	}
}

static void kafka_offer(struct sink *sink, struct delivery *delivery)
{
	struct kafka_sink *self = sink->self;

	if (connect_producer(self, &delivery->err))
		return;
	if (!self->produced) {
		/* What went wrong while nothing was being sent says nothing about now. */
		rd_kafka_poll(self->producer, 0);
		self->trouble = (struct kafka_trouble){ 0 };
	}
	produce(self, delivery);
}

/* False if no report came for too long. */
static bool await_reports(struct sink *sink, struct delivery *delivery)
{
	struct kafka_sink *self = sink->self;
	int64_t heard_at = clock_monotonic_ns(), quiet = 0;

	while (self->in_flight && !sink->stopping && quiet < sink->timeout) {
		size_t before = self->in_flight;

		rd_kafka_poll(self->producer, POLL_MS);
		if (self->in_flight < before) {
			heard_at = clock_monotonic_ns();
			self->trouble = (struct kafka_trouble){ 0 };
		}
		produce(self, delivery);
		quiet = clock_monotonic_ns() - heard_at;
		if (self->trouble.count > 1 && quiet > TROUBLE_GRACE &&
		    rd_kafka_controllerid(self->producer, 0) < 0)
			break;
	}
	return !self->in_flight;
}

static int explain(const struct kafka_sink *self, rd_kafka_resp_err_t failure, struct error *err)
{
	int code = -EIO;

	if (failure == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
	    failure == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE)
		code = -E2BIG;
	else if (failure == RD_KAFKA_RESP_ERR_INVALID_RECORD)
		code = -EBADMSG;
	if (failure)
		return error_set(err, code, "Kafka topic %s: %s", self->topic_name,
				 rd_kafka_err2str(failure));
	if (*self->trouble.err.text)
		return error_set(err, code, "Kafka: %s", self->trouble.err.text);
	return error_set(err, code,
			 "Kafka at %s timed out: check that it is up and that topic %s exists",
			 self->brokers, self->topic_name);
}

static int kafka_send(struct sink *sink, struct delivery *delivery)
{
	struct kafka_sink *self = sink->self;
	int ret = 0;

	kafka_offer(sink, delivery);
	if (!self->producer)
		return -EIO;
	if (!await_reports(sink, delivery) || self->failure) {
		ret = explain(self, self->failure, &delivery->err);
		disconnect(self);
	}
	self->produced = 0;
	self->failure = RD_KAFKA_RESP_ERR_NO_ERROR;
	return ret;
}

static void kafka_close(struct sink *sink)
{
	struct kafka_sink *self = sink->self;

	disconnect(self);
	if (self->conf)
		rd_kafka_conf_destroy(self->conf);
}

const struct sink_type kafka_sink = {
	.name = "kafka",
	.keys = (const char *const[]){ "brokers", "topic", "properties", NULL },
	.self_size = sizeof(struct kafka_sink),
	.batch_records = 20000,
	.batch_bytes = 4 << 20,
	.configure = kafka_configure,
	.offer = kafka_offer,
	.send = kafka_send,
	.close = kafka_close,
};
