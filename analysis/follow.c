#include "analysis/follow.h"

#include "common/base/text.h"
#include "exporters/import.h"

#define RECORDS_BETWEEN_CHECKS 256

int follower_next(struct follower *follower, struct event **event, struct error *err)
{
	struct cancel *cancel = follower->cancel;

	if (cancel && ++cancel->records >= RECORDS_BETWEEN_CHECKS) {
		cancel->records = 0;
		if (!cancel->is_wanted(cancel->context))
			return error_set(err, -ECANCELED, "the search was given up");
	}
	if (!follower->reader) {
		int code = records_open(follower->path, &follower->query, &follower->reader, err);

		if (code)
			return code == -ENOENT ? 0 : code;
	}
	for (;;) {
		int item = reader_next(follower->reader, event, err);

		if (item < 0)
			return item;
		if (item == READER_END || item == READER_EVENT)
			return item == READER_EVENT;
		follower->damaged += item == READER_DAMAGE;
	}
}

int64_t record_id_seq(const char *id)
{
	const char *dash = strrchr(id, '-');
	int64_t seq;

	return dash && !int_parse(dash + 1, &seq) && seq < INT64_MAX ? seq : -1;
}

const struct event *follower_find_findings(struct follower *follower, const char *id)
{
	int64_t seq = record_id_seq(id);
	struct event *event;

	follower->query = (struct reader_query){ .after_seq = seq - 1,
						 .before_seq = seq + 1,
						 .findings = true };
	if (seq < 1 || follower_next(follower, &event, NULL) <= 0)
		return NULL;
	return streq(event->id, id) ? event : NULL;
}

void follower_close(struct follower *follower)
{
	if (follower->reader)
		reader_close(MOVE(follower->reader));
}
