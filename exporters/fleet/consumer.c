#include "common/base/text.h"
#include "common/record/described.h"
#include "exporters/fleet.h"
#include "exporters/fleet/history.h"
#include "exporters/fleet/publisher.h"

#define POLL_MS 100
#define REQUEST_MS 15000
#define COMMIT_INTERVAL NS_PER_SEC
#define LOG_INTERVAL (60 * NS_PER_SEC)
#define BAD_RECORDS_SHOWN 10
/* The note that is committed with an offset. It is stored, so it has a version. */
#define NOTE_PREFIX "cgwarden/1 rebuild-from="

DEFINE_AUTO(rd_kafka_topic_partition_list_t *, rd_kafka_topic_partition_list_destroy)
DEFINE_AUTO(const rd_kafka_metadata_t *, rd_kafka_metadata_destroy)
DEFINE_AUTO(rd_kafka_topic_t *, rd_kafka_topic_destroy)

static const char defaults[] = "auto.offset.reset=earliest\0"
			       "session.timeout.ms=10000\0"
			       "heartbeat.interval.ms=1000\0"
			       "queued.min.messages=1000000\0"
			       "queued.max.messages.kbytes=32768\0"
			       "fetch.wait.max.ms=100";

/* One scorer serves all partitions, so a rebalance has to take them all away together. */
static const char requirements[] = "enable.auto.commit=false\0"
				   "enable.partition.eof=true\0"
				   "partition.assignment.strategy=range";

struct partition {
	int32_t number;
	int64_t committed; /* what is below it was reported, and is scored in silence */
	int64_t next; /* negative until a message came */
	int64_t rebuild_from; /* negative once that has begun, or if there is nothing to rebuild */
	struct history history;
};

struct fleet {
	struct kafka_trouble trouble; /* first: it is the client's opaque */
	const struct fleet_options *options;
	rd_kafka_t *consumer;
	struct publisher publisher;
	struct table partitions; /* those assigned, by number */
	rd_kafka_topic_partition_list_t *ends; /* of the partitions that had records at the start */
	struct arena arena;
	struct descriptions_read descriptions;
	bool scored; /* since the scorer's reset */
	int64_t bad_records, logged_at;
	int failure; /* the first, which ends the run */
	struct error err;
};

static void partition_free(void *value)
{
	struct partition *partition = value;

	history_free(&partition->history);
	free(partition);
}

static void expire(struct fleet *fleet, struct partition *partition)
{
	const struct fleet_scorer *scorer = &fleet->options->scorer;
	AUTO(buf_free) struct buf abandoned = { 0 };

	history_expire(&partition->history, &abandoned);
	STRLIST_EACH(id, strlist_of(&abandoned)) {
		struct sandbox_info sandbox = { .id = id };
		struct event end = { .kind = KIND_SANDBOX, .op = OP_END, .sandbox = &sandbox };

		scorer->score(scorer->context, &end, false, &(struct error){ 0 });
	}
}

static void list_progress(struct fleet *fleet, rd_kafka_topic_partition_list_t *offsets)
{
	TABLE_EACH(entry, &fleet->partitions) {
		struct partition *partition = entry->value;

		expire(fleet, partition);
		if (partition->next <= MAX(partition->committed, 0))
			continue;

		rd_kafka_topic_partition_t *item = rd_kafka_topic_partition_list_add(
			offsets, fleet->options->topic, partition->number);

		item->offset = partition->next;
		item->metadata =
			xprintf(NOTE_PREFIX "%lld",
				(long long)history_start(&partition->history, partition->next));
		item->metadata_size = strlen(item->metadata);
	}
}

/* A commit that fails is made again by the next, or costs the next owner some repeats. */
static void commit(struct fleet *fleet)
{
	const struct fleet_scorer *scorer = &fleet->options->scorer;
	AUTO(rd_kafka_topic_partition_list_destroy)
	rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(1);

	if (!fleet->failure)
		fleet->failure = scorer->flush(scorer->context, &fleet->err) ?:
					 publisher_flush(&fleet->publisher, &fleet->err);
	if (fleet->failure)
		return;
	list_progress(fleet, offsets);
	if (!offsets->cnt || rd_kafka_commit(fleet->consumer, offsets, 0))
		return;
	for (int i = 0; i < offsets->cnt; i++) {
		const rd_kafka_topic_partition_t *item = &offsets->elems[i];
		struct partition *partition = table_get(&fleet->partitions, KEY(item->partition));

		if (!item->err)
			partition->committed = item->offset;
	}
}

/* Takes a committed offset, and leaves in its place where to start reading. */
static void add_partition(struct fleet *fleet, rd_kafka_topic_partition_t *item)
{
	struct partition *partition = xalloc(sizeof(*partition));
	AUTO(free) char *note = xstrndup(item->metadata ?: "", item->metadata_size);
	const char *from = skip_prefix(note, NOTE_PREFIX);
	int64_t start;

	partition->number = item->partition;
	partition->committed = item->offset;
	partition->next = partition->rebuild_from = -1;
	if (from && !int_parse(from, &start) && start >= 0 && start < item->offset)
		item->offset = partition->rebuild_from = start;
	table_put(&fleet->partitions, KEY(partition->number), partition);
}

static int assign(struct fleet *fleet, rd_kafka_topic_partition_list_t *list)
{
	const struct fleet_scorer *scorer = &fleet->options->scorer;
	rd_kafka_resp_err_t code =
		list->cnt ? rd_kafka_committed(fleet->consumer, list, 4 * REQUEST_MS) :
			    RD_KAFKA_RESP_ERR_NO_ERROR;

	for (int i = 0; i < list->cnt; i++)
		code = code ?: list->elems[i].err;
	if (code)
		return error_set(&fleet->err, -EIO, "cannot read the offsets of group %s: %s",
				 fleet->options->group, rd_kafka_err2str(code));

	int ret = fleet->scored ? scorer->reset(scorer->context, &fleet->err) : 0;

	if (ret)
		return ret;
	fleet->scored = false;
	for (int i = 0; i < list->cnt; i++)
		add_partition(fleet, &list->elems[i]);
	log_line("group %s: scoring %d partitions of %s", fleet->options->group, list->cnt,
		 fleet->options->topic);
	return 0;
}

static void on_rebalance(rd_kafka_t *consumer, rd_kafka_resp_err_t code,
			 rd_kafka_topic_partition_list_t *list, void *opaque)
{
	struct fleet *fleet = opaque;
	bool gains = code == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;

	if (!gains && !rd_kafka_assignment_lost(consumer))
		commit(fleet);
	table_free(&fleet->partitions, partition_free);
	fleet->partitions = (struct table){ 0 };
	if (gains && !fleet->failure)
		fleet->failure = assign(fleet, list);
	rd_kafka_assign(consumer, gains && !fleet->failure ? list : NULL);
}

static void score(struct fleet *fleet, struct partition *partition,
		  const rd_kafka_message_t *message)
{
	const struct fleet_scorer *scorer = &fleet->options->scorer;
	bool report = message->offset >= partition->committed;
	AUTO(cJSON_Delete) cJSON *document = NULL;
	struct event event = { 0 };
	struct error why;

	arena_reset(&fleet->arena);
	if (json_parse(message->payload ?: "", message->len, &document, &why) ||
	    format_read(&fleet->arena, document, &event, &why)) {
		if (report && fleet->bad_records++ < BAD_RECORDS_SHOWN)
			log_line(
				"%s, partition %d, offset %lld: %s; passed over (the topic must hold native, ecs or ocsf records)",
				fleet->options->topic, partition->number,
				(long long)message->offset, why.text);
		return;
	}
	if (!history_add(&partition->history, &event, message->offset,
			 rd_kafka_message_timestamp(message, NULL)))
		return;
	described_restore_or_warn(&fleet->descriptions, &fleet->arena, &event,
				  fleet->options->topic);
	/* A policy is never exported, and whoever can write to the topic must not choose ours. */
	event.payload = NULL;
	fleet->scored = true;

	int ret = scorer->score(scorer->context, &event, report, &fleet->err);

	if (ret < 0)
		fleet->failure = ret;
	else if (ret && report)
		publisher_add(&fleet->publisher, &event);
}

static void take(struct fleet *fleet, const rd_kafka_message_t *message)
{
	struct partition *partition = table_get(&fleet->partitions, KEY(message->partition));
	bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;

	if (message->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
	    message->err == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
	    message->err == RD_KAFKA_RESP_ERR__FATAL)
		fleet->failure = error_set(&fleet->err, -EACCES, "Kafka: %s",
					   rd_kafka_message_errstr(message));
	else if (message->err && !at_end)
		error_set(&fleet->trouble.err, 0, "%s", rd_kafka_message_errstr(message));
	if (!partition || (message->err && !at_end))
		return;
	if (partition->rebuild_from >= 0 && message->offset > partition->rebuild_from)
		log_line(
			"%s, partition %d: the start of a sandbox is no longer in the topic, so its risk and correlations may differ; keep records for longer",
			fleet->options->topic, partition->number);
	partition->rebuild_from = -1;
	if (!at_end)
		score(fleet, partition, message);
	partition->next = at_end ? message->offset : message->offset + 1;
}

/* Whether the whole group, and not only this member, is through. */
static bool group_at_end(struct fleet *fleet)
{
	AUTO(rd_kafka_topic_partition_list_destroy)
	rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_copy(fleet->ends);

	if (offsets->cnt && rd_kafka_committed(fleet->consumer, offsets, REQUEST_MS))
		return false;
	for (int i = 0; i < offsets->cnt; i++) {
		const rd_kafka_topic_partition_t *item = &offsets->elems[i];

		if (item->err || item->offset < rd_kafka_topic_partition_list_find(
							fleet->ends, item->topic, item->partition)
							->offset)
			return false;
	}
	return true;
}

static int unreachable(struct fleet *fleet, rd_kafka_resp_err_t code)
{
	rd_kafka_poll(fleet->consumer, 0);
	return error_set(
		&fleet->err, -EIO, "cannot read topic %s at %s: %s; check --kafka and --topic",
		fleet->options->topic, fleet->options->brokers,
		*fleet->trouble.err.text ? fleet->trouble.err.text : rd_kafka_err2str(code));
}

/* Also what tells at once of a wrong address or topic. */
static int find_ends(struct fleet *fleet)
{
	const char *name = fleet->options->topic;
	AUTO(rd_kafka_topic_destroy)
	rd_kafka_topic_t *topic = rd_kafka_topic_new(fleet->consumer, name, NULL);
	AUTO(rd_kafka_metadata_destroy) const rd_kafka_metadata_t *metadata = NULL;
	rd_kafka_resp_err_t code =
		rd_kafka_metadata(fleet->consumer, 0, topic, &metadata, REQUEST_MS);

	if (!code)
		code = metadata->topic_cnt ? metadata->topics->err :
					     RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
	fleet->ends = rd_kafka_topic_partition_list_new(1);
	for (int i = 0; !code && fleet->options->until_end && i < metadata->topics->partition_cnt;
	     i++) {
		int32_t number = metadata->topics->partitions[i].id;
		int64_t low, high;

		code = rd_kafka_query_watermark_offsets(fleet->consumer, name, number, &low, &high,
							REQUEST_MS);
		if (!code && high > low)
			rd_kafka_topic_partition_list_add(fleet->ends, name, number)->offset = high;
	}
	return code ? unreachable(fleet, code) : 0;
}

static int join(struct fleet *fleet)
{
	const struct fleet_options *options = fleet->options;
	AUTO(rd_kafka_conf_destroy)
	rd_kafka_conf_t *conf =
		kafka_conf_new(RD_KAFKA_CONSUMER, options->brokers, &fleet->trouble);
	AUTO(rd_kafka_topic_partition_list_destroy)
	rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
	struct error *err = &fleet->err;

	rd_kafka_conf_set(conf, "group.id", options->group, NULL, 0);
	rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
	if (kafka_conf_apply(conf, (struct strlist){ defaults, sizeof(defaults) }, err) ||
	    kafka_conf_apply(conf, options->properties, err) ||
	    kafka_conf_apply(conf, (struct strlist){ requirements, sizeof(requirements) }, err) ||
	    kafka_client_new(RD_KAFKA_CONSUMER, conf, &fleet->consumer, err) || find_ends(fleet))
		return -EIO;
	rd_kafka_topic_partition_list_add(topics, options->topic, RD_KAFKA_PARTITION_UA);

	rd_kafka_resp_err_t code = rd_kafka_subscribe(fleet->consumer, topics);

	return code ? unreachable(fleet, code) : 0;
}

static void report_trouble(struct fleet *fleet, int64_t now)
{
	rd_kafka_poll(fleet->consumer, 0);
	if (*fleet->trouble.err.text &&
	    (!fleet->logged_at || now - fleet->logged_at > LOG_INTERVAL)) {
		fleet->logged_at = now;
		log_line("Kafka: %s; retrying", fleet->trouble.err.text);
	}
	fleet->trouble.err.text[0] = '\0';
}

static void consume(struct fleet *fleet)
{
	int64_t committed_at = clock_monotonic_ns();
	bool fresh = false; /* something came since the last commit */

	while (!fleet->failure && !*fleet->options->stop) {
		rd_kafka_message_t *message = rd_kafka_consumer_poll(fleet->consumer, POLL_MS);
		int64_t now = clock_monotonic_ns();

		if (message) {
			take(fleet, message);
			rd_kafka_message_destroy(message);
			fresh = true;
		}
		if (now - committed_at < COMMIT_INTERVAL && (message || !fresh))
			continue;
		commit(fleet);
		report_trouble(fleet, now);
		if (fleet->options->until_end && group_at_end(fleet))
			return;
		committed_at = clock_monotonic_ns();
		fresh = false;
	}
}

int fleet_run(const struct fleet_options *options, struct error *err)
{
	struct fleet fleet = { .options = options };

	fleet.failure = options->scorer.reset(options->scorer.context, &fleet.err)    ?:
				publisher_open(&fleet.publisher, options, &fleet.err) ?:
											join(&fleet);
	if (!fleet.failure) {
		consume(&fleet);
		commit(&fleet);
	}
	if (fleet.consumer) {
		rd_kafka_consumer_close(fleet.consumer);
		rd_kafka_destroy(fleet.consumer);
	}
	if (fleet.ends)
		rd_kafka_topic_partition_list_destroy(fleet.ends);
	publisher_close(&fleet.publisher);
	table_free(&fleet.partitions, partition_free);
	arena_free(&fleet.arena);
	descriptions_read_free(&fleet.descriptions);
	if (!fleet.failure && fleet.bad_records)
		return error_set(err, -EBADMSG, "%lld messages in %s were not records",
				 (long long)fleet.bad_records, options->topic);
	return fleet.failure ? error_set(err, fleet.failure, "%s", fleet.err.text) : 0;
}
