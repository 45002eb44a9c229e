#include "exporters/kafka.h"

#define TOPIC_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define TOPIC_MAX_LEN 249

static const char client_defaults[] = "client.id=cgwarden\0"
				      "ssl.endpoint.identification.algorithm=https\0"
				      "socket.keepalive.enable=true\0"
				      "socket.nagle.disable=true\0"
				      "reconnect.backoff.max.ms=2000";

/*
 * A message never times out, since one that failed while later ones went through would break the
 * order. Small batches let the broker work on one while the next is compressed. The partitioner is
 * the Java client's, so other producers agree on a sandbox's partition.
 */
static const char producer_defaults[] = "enable.idempotence=true\0"
					"message.timeout.ms=0\0"
					"compression.type=lz4\0"
					"linger.ms=2\0"
					"batch.num.messages=1000\0"
					"partitioner=murmur2_random";

static void on_error(rd_kafka_t *client UNUSED, int code, const char *reason, void *opaque)
{
	struct kafka_trouble *trouble = opaque;

	/* That all brokers are down follows the error that says why. */
	if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || !*trouble->err.text)
		error_set(&trouble->err, 0, "%s", reason);
	trouble->count++;
}

int kafka_conf_apply(rd_kafka_conf_t *conf, struct strlist properties, struct error *err)
{
	STRLIST_EACH(pair, properties) {
		AUTO(free) char *key = xstrndup(pair, strcspn(pair, "="));
		const char *value = pair + strlen(key) + !!pair[strlen(key)];
		char why[512];

		/* Only numbers and fixed words can be invalid, so no message quotes a password. */
		if (rd_kafka_conf_set(conf, key, value, why, sizeof(why)) != RD_KAFKA_CONF_OK)
			return error_set(err, -EINVAL, "%s (see librdkafka's CONFIGURATION.md)",
					 why);
	}
	return 0;
}

rd_kafka_conf_t *kafka_conf_new(rd_kafka_type_t type, const char *brokers,
				struct kafka_trouble *trouble)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();

	rd_kafka_conf_set(conf, "bootstrap.servers", brokers, NULL, 0);
	kafka_conf_apply(conf, (struct strlist){ client_defaults, sizeof(client_defaults) }, NULL);
	if (type == RD_KAFKA_PRODUCER)
		kafka_conf_apply(conf,
				 (struct strlist){ producer_defaults, sizeof(producer_defaults) },
				 NULL);
	rd_kafka_conf_set_log_cb(conf, NULL);
	rd_kafka_conf_set_error_cb(conf, on_error);
	rd_kafka_conf_set_opaque(conf, trouble);
	return conf;
}

int kafka_client_new(rd_kafka_type_t type, const rd_kafka_conf_t *conf, rd_kafka_t **out,
		     struct error *err)
{
	rd_kafka_conf_t *copy = rd_kafka_conf_dup(conf);
	char why[512];
	rd_kafka_t *client = rd_kafka_new(type, copy, why, sizeof(why));

	if (!client) {
		rd_kafka_conf_destroy(copy);
		return error_set(err, -EINVAL,
				 "cannot make a Kafka client: %s; check its properties", why);
	}
	*out = client;
	return 0;
}

void kafka_producer_free(rd_kafka_t *producer)
{
	rd_kafka_purge(producer, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
	rd_kafka_poll(producer, 0);
	rd_kafka_destroy(producer);
}

bool kafka_topic_valid(const char *topic)
{
	return *topic && strlen(topic) <= TOPIC_MAX_LEN && !topic[strspn(topic, TOPIC_CHARS)];
}
