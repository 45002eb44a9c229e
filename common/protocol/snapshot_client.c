#include "common/protocol/snapshot_client.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "common/base/text.h"
#include "common/protocol/control.h"

#define WANTED_CHECK_MS 100

static int receive_while(struct control *from, bool (*is_wanted)(void *context), void *context,
			 cJSON **message, struct error *err)
{
	int ret;

	do {
		if (is_wanted && !is_wanted(context))
			return error_set(err, -ECANCELED, "the answer is no longer wanted");
		ret = control_receive(from, is_wanted ? WANTED_CHECK_MS : -1, message, err);
	} while (ret == -ETIMEDOUT);
	return ret;
}

int snapshot_read_answer(int fd, bool (*is_wanted)(void *context), snapshot_item_fn *on_item,
			 void *context, cJSON **result, struct error *err)
{
	AUTO(control_close) struct control *lines = xalloc(sizeof(*lines));
	AUTO(cJSON_Delete) cJSON *last = NULL;
	int ret = 0;

	lines->fd = fd;
	while (!ret) {
		AUTO(cJSON_Delete) cJSON *line = NULL;

		ret = receive_while(lines, is_wanted, context, &line, err);
		if (!ret && !last && json_get(line, "ok"))
			last = MOVE(line);
		else if (!ret && on_item)
			on_item(context, line);
	}
	if (!last && ret == -EPIPE)
		return error_set(err, ret,
				 "the snapshot worker ended before it was done; try again");
	if (!last)
		return ret;
	ret = control_check(last, err);
	if (!ret && result)
		*result = MOVE(last);
	return ret;
}

int snapshot_ask_while(const char *state, const struct message *message,
		       bool (*is_wanted)(void *context), snapshot_item_fn *on_item, void *context,
		       cJSON **result, struct error *err)
{
	AUTO(control_close) struct control *control = NULL;
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf request = { 0 };
	AUTO(close) int ours = -1;
	int ends[2], ret = control_connect(state, &control, err);

	if (ret)
		return ret;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_set(err, -errno, "cannot make a socket: %s", strerror(errno));
	ours = ends[0];
	message_encode(&request, message);
	ret = control_send(control, request.data, &ends[1], 1, err);
	close(ends[1]);
	if (!ret)
		ret = receive_while(control, is_wanted, context, &reply, err);
	if (!ret)
		ret = control_check(reply, err);
	if (ret)
		return ret;
	return snapshot_read_answer(MOVE_FD(ours), is_wanted, on_item, context, result, err);
}

void snapshot_put_bytes(struct buf *json, const char *key, const char *data, size_t len)
{
	json_strn(json, key, data, len);
	if (!utf8_valid(data, len)) {
		AUTO(free) char *hex_key = xprintf("%s_hex", key);
		AUTO(buf_free) struct buf hex = { 0 };

		buf_add_hex(&hex, data, len);
		json_str(json, hex_key, hex.data);
	}
}

void snapshot_get_bytes(const cJSON *item, const char *key, struct buf *out)
{
	AUTO(free) char *hex_key = xprintf("%s_hex", key);

	if (json_get_str(item, hex_key))
		buf_add_from_hex(out, json_get_str(item, hex_key));
	else if (json_get_str(item, key))
		buf_add_str(out, json_get_str(item, key));
}

void snapshot_describe_counts(struct buf *out, const cJSON *result)
{
	static const char *const changes[] = { "added", "modified", "deleted" };
	size_t start = out->len;

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		int64_t count = json_get_int(result, changes[i], 0);

		if (count)
			buf_printf(out, "%s%" PRId64 " %s", out->len > start ? ", " : "", count,
				   changes[i]);
	}
}
