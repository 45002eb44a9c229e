/* A restart is a replay: the last checkpoint, and the records after it through the engine. */
#include "collector/parts.h"
#include "journal/reader.h"

static void sandboxes_restore(struct collector *collector)
{
	AUTO(buf_free) struct buf ids = { 0 };

	engine_list_sandboxes(collector->engine, &ids);
	STRLIST_EACH(id, strlist_of(&ids)) {
		struct sandbox_view view;

		if (!sandbox_by_id(collector, id) &&
		    engine_sandbox(collector->engine, id, collector->recorder.time, &view))
			sandbox_add(collector, view.start);
	}
}

static void record_restore(struct collector *collector, struct event *event)
{
	struct sandbox *sandbox =
		event->sandbox ? sandbox_by_id(collector, event->sandbox->id) : NULL;
	struct decision decision;

	engine_decide(collector->engine, event, &decision);
	collector->recorder.time = MAX(collector->recorder.time, event->time);
	if (event->kind == KIND_SANDBOX && event->op == OP_START && event->sandbox && !sandbox)
		sandbox_add(collector, event);
	if (!sandbox)
		return;
	if (event->kind == KIND_SANDBOX && event->op == OP_END) {
		sandbox_remove(sandbox);
		return;
	}
	recent_add(&sandbox->recent, event);
	if (event->process && sandbox->cgroup_id)
		tracer_remember(collector->tracer, sandbox->cgroup_id, event);
}

static int checkpoint_restore(struct collector *collector, struct reader *reader, struct error *err)
{
	const void *data;
	size_t len;
	int ret = reader_checkpoint(reader, &data, &len, err);

	if (!ret)
		ret = engine_load(collector->engine, data, len, err);
	if (!ret)
		sandboxes_restore(collector);
	return ret;
}

/* -EBADMSG, with nothing restored, if the last segment alone was asked for and will not do. */
static int journal_replay(struct collector *collector, bool last_segment, struct error *err)
{
	const struct reader_query query = { .last_segment = last_segment };
	AUTO(reader_close) struct reader *reader = NULL;
	int item = reader_open(collector->options->state, &query, &reader, err);
	bool loaded = false;
	struct event *event;

	while (item >= 0 && (item = reader_next(reader, &event, err)) > READER_END) {
		if (item == READER_CHECKPOINT && !loaded)
			loaded = checkpoint_restore(collector, reader, err) == 0;
		if (item == READER_DAMAGE || (item == READER_CHECKPOINT && !loaded))
			log_line("%s", err->text);
		if (!loaded && last_segment)
			return -EBADMSG;
		if (item == READER_EVENT && loaded)
			record_restore(collector, event);
	}
	return item;
}

int recovery_read(struct collector *collector, struct error *err)
{
	int ret = collector->recorder.seq ? journal_replay(collector, true, err) : 0;

	if (ret == -EBADMSG)
		ret = journal_replay(collector, false, err);
	if (ret)
		return ret;
	sandboxes_restore(collector);
	/* With nothing to carry over, neither the last policy nor a clock that ran ahead is kept.
	 */
	if (!collector->sandboxes.by_id.count && engine_has_policy(collector->engine)) {
		engine_free(collector->engine);
		collector->engine = engine_new();
		collector->recorder.time = MIN(collector->recorder.time, clock_wall_ns());
	}
	TABLE_EACH(entry, &collector->sandboxes.by_id) {
		struct sandbox *sandbox = entry->value;

		sandbox->asked = sandbox->inherited_answers = sandbox->resolvers_known = true;
	}
	return 0;
}
