#include "collector/tools/remarks.h"

#include "common/base/text.h"

#define REMARKS_MAX 64 /* that wait, and also of requests; the oldest is then forgotten */
#define TOLD_MAX 8 /* with one result */
#define ACTION_MAX 300 /* bytes */

struct remark {
	uint64_t call; /* as tool_call.opened; 0 if it is not known */
	uint64_t time; /* by tool_calls.clock */
	char text[];
};

static void remark_put(struct table *table, const char *key, uint64_t call, uint64_t time,
		       const char *text)
{
	struct remark *remark = xalloc(sizeof(*remark) + strlen(text) + 1);

	remark->call = call;
	remark->time = time;
	memcpy(remark->text, text, strlen(text));
	free(table_put(table, STR_KEY(key), remark));
	if (table->count > REMARKS_MAX)
		free(table_remove(table, table->oldest->key, table->oldest->key_len));
}

static void remark_add(struct remarks *remarks, const struct tool_calls *calls, uint64_t call,
		       const char *text)
{
	AUTO(free) char *key = xprintf("%llu %s", (unsigned long long)call, text);

	remark_put(&remarks->by_text, key, call, calls->clock, text);
}

static void action_describe(struct buf *out, const struct event *action)
{
	AUTO(buf_free) struct buf text = { 0 };

	buf_printf(&text, "%s ", kind_names[action->kind]);
	event_describe(&text, action);
	text_add_ends(out, text.data, ACTION_MAX);
}

void refusal_explain(struct buf *out, const struct event *action, const char *why)
{
	buf_add_str(out, "cgwarden, which supervises this sandbox, refused ");
	action_describe(out, action);
	buf_add_str(out, ": ");
	text_add_visible(out, STR_KEY(why));
	if (out->data[out->len - 1] != '.')
		buf_add_char(out, '.');
	buf_add_str(out, " Do not try again or work around this; tell the user if you need it.");
}

void remarks_add_refusal(struct remarks *remarks, const struct tool_calls *calls,
			 const struct tool_call *call, const struct event *result)
{
	AUTO(buf_free) struct buf text = { 0 };
	struct event action = *result;

	if (!call && !tool_calls_count_open(calls))
		return;
	action.kind = MAX(word_index(result->call, kind_names), KIND_NONE);
	refusal_explain(&text, &action, result->reason);
	remark_add(remarks, calls, call ? call->opened : 0, text.data);
}

void remarks_note_request(struct remarks *remarks, const struct tool_call *call,
			  const struct event *held)
{
	AUTO(buf_free) struct buf action = { 0 };

	if (!call || !call->deadline)
		return;
	action_describe(&action, held);
	remark_put(&remarks->held, held->id, call->opened, 0, action.data);
}

void remarks_note_proceed(struct remarks *remarks, const struct tool_calls *calls,
			  const struct event *proceed)
{
	AUTO(free) struct remark *held = table_remove(&remarks->held, STR_KEY(proceed->request));
	const struct tool_call *call = held ? tool_calls_get(calls, held->call) : NULL;
	AUTO(free) char *text = NULL;

	if (!call || proceed->time < call->deadline)
		return;
	text = xprintf(
		"cgwarden held %s until a person approved it, which took longer than this tool's time limit. It did run then, even if the result says that it timed out or was cancelled. Check its effect before you run it again.",
		held->text);
	remark_add(remarks, calls, held->call, text);
}

void remarks_take(struct remarks *remarks, const struct tool_calls *calls,
		  const struct tool_call *call, struct buf *out)
{
	size_t count = 0;

	TABLE_EACH(entry, &remarks->by_text) {
		const struct remark *remark = entry->value;
		const struct tool_call *about = tool_calls_get(calls, remark->call);
		bool is_own, is_earlier = remark->call && (!about || about->has_result);

		/* One that belongs to no known call goes to the first that was open at the time. */
		if (remark->call)
			is_own = about && about == call;
		else
			is_own = call && !call->tool.via && call->opened <= remark->time;
		if (!is_own && !is_earlier)
			continue;
		if (++count <= TOLD_MAX)
			buf_printf(out, "%s%s\n",
				   is_own ? "" : "In what an earlier call left running: ",
				   remark->text);
		free(table_remove(&remarks->by_text, entry->key, entry->key_len));
	}
	if (count > TOLD_MAX)
		buf_printf(out, "cgwarden refused at least %zu more actions.\n", count - TOLD_MAX);
}

void remarks_free(struct remarks *remarks)
{
	table_free(&remarks->by_text, free);
	table_free(&remarks->held, free);
}
