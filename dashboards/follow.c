#include "dashboards/follow.h"

int follower_next(struct follower *follower, struct event **event, struct error *err)
{
	if (!follower->reader) {
		int code = reader_open(follower->path, &follower->query, &follower->reader, err);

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

void follower_close(struct follower *follower)
{
	if (follower->reader)
		reader_close(MOVE(follower->reader));
}
