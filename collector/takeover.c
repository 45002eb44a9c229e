#include "collector/takeover.h"

#include "collector/sandboxes/discovery.h"
#include "collector/sandboxes/enforce.h"
#include "collector/sandboxes/enrolment.h"
#include "collector/sandboxes/outcome.h"
#include "collector/sandboxes/usage.h"
#include "collector/sandboxes/witness.h"
#include "collector/tools/join.h"
#include "common/base/file.h"
#include "common/linux/cgroup.h"
#include "journal/folder.h"
#include "journal/reader.h"

struct takeover {
	struct sandboxes *all;
	struct tracer_unclaimed *enrolled; /* in the kernel */
	size_t enrolled_count;
	int64_t whole_until; /* the seq up to which no record is missing */
	bool has_hole; /* records follow one that is */
	struct error damage; /* the last that was met, or empty */
	bool stopped; /* the last collector said that it was ending */
	struct table doubts; /* by sandbox id, why it cannot be accounted for */
	struct table killed; /* the ids of those among them that their witness says were killed */
};

int takeover_check_owner(struct sandboxes *all, struct error *err)
{
	AUTO(free) struct tracer_unclaimed *enrolled = NULL;
	size_t count = tracer_list_unclaimed(all->tracer, &enrolled);

	for (size_t i = 0; i < count; i++) {
		AUTO(close) int fd = enrolled[i].path ? cgroup_open(enrolled[i].path) : -1;
		AUTO(arena_free) struct arena arena = { 0 };
		struct event witness = { 0 };

		if (fd < 0 || cgroup_read(fd, "cgroup.events", "populated") == 0)
			continue;
		witness_read(all, fd, &arena, &witness);
		if (!streq(witness.by, TENDED_BY_RUN))
			return error_set(
				err, -EPERM,
				"the daemon on %s is stopped, and its sandboxes wait for it: start it (\"systemctl start cgwarden\" or \"cgwarden daemon\"), or name another folder with --state",
				all->options->state);
		if (!streq(witness.reason, all->settings->config->path))
			return error_set(
				err, -EPERM,
				"sandboxes on %s wait for a collector with %s%s: use the same, or name another folder with --state",
				all->options->state,
				witness.reason ? "the configuration " : "no configuration",
				witness.reason ? witness.reason : "");
	}
	return 0;
}

static void sandboxes_restore(struct sandboxes *all)
{
	AUTO(buf_free) struct buf ids = { 0 };
	struct sandbox_view view;

	engine_list_sandboxes(all->engine, &ids);
	STRLIST_EACH(id, strlist_of(&ids))
		if (!sandbox_by_id(all, id) &&
		    engine_sandbox(all->engine, id, all->recorder->time, &view))
			sandbox_add(all, view.start);
}

static void record_restore(struct takeover *takeover, struct event *event)
{
	struct sandboxes *all = takeover->all;
	struct sandbox *sandbox = event->sandbox ? sandbox_by_id(all, event->sandbox->id) : NULL;
	struct decision decision;

	takeover->has_hole |= event->seq != takeover->whole_until + 1;
	if (!takeover->has_hole)
		takeover->whole_until = event->seq;
	if (event->kind != KIND_HEARTBEAT && event->op != OP_EXPIRED)
		takeover->stopped = event->op == OP_STOP;
	engine_decide(all->engine, event, &decision);
	all->recorder->time = MAX(all->recorder->time, event->time);
	if (event->kind == KIND_SANDBOX && event->op == OP_START && event->sandbox && !sandbox)
		sandbox_add(all, event);
	if (!sandbox)
		return;
	if (event->kind == KIND_SANDBOX && event->op == OP_END) {
		sandbox_remove(sandbox);
		return;
	}
	if (decision.why) {
		free(sandbox->why);
		sandbox->why = xstrdup(decision.why);
	}
	recent_add(&sandbox->recent, event);
	gate_inherit(sandbox, event);
	join_restore(sandbox, event);
	if (event->process && sandbox->cgroup_id)
		tracer_remember(all->tracer, sandbox->cgroup_id, event);
}

/* Replays from that segment on. -EBADMSG, with nothing restored, if its checkpoint is damaged. */
static int journal_replay(struct takeover *takeover, int64_t segment, struct error *err)
{
	const struct reader_query query = { .first_segment = segment };
	AUTO(reader_close) struct reader *reader = NULL;
	int item = reader_open(takeover->all->options->state, &query, &reader, err);
	struct event *event;
	const void *data;
	size_t len;

	if (!item)
		item = reader_next(reader, &event, err);
	if (item < 0)
		return item;
	if (item != READER_CHECKPOINT || reader_checkpoint(reader, &data, &len, err) ||
	    engine_load(takeover->all->engine, data, len, err))
		return -EBADMSG;
	sandboxes_restore(takeover->all);
	while ((item = reader_next(reader, &event, err)) > READER_END) {
		if (item == READER_DAMAGE)
			takeover->damage = *err;
		if (item == READER_EVENT)
			record_restore(takeover, event);
	}
	return item;
}

/* Rebuilds the engine and the sandboxes from the newest checkpoint that is whole. */
static int journal_restore(struct takeover *takeover, struct error *err)
{
	struct sandboxes *all = takeover->all;
	AUTO(free) char *folder = folder_find(all->options->state);
	AUTO(segments_free) struct segments segments = { 0 };
	AUTO(buf_free) struct buf empty = { 0 };
	int ret = folder_list(folder, &segments, err);

	if (ret)
		return ret;
	engine_save(all->engine, &empty);
	for (size_t i = segments.count; i-- > 0;) {
		struct file_header header;

		ret = segment_header(folder, segments.numbers[i], &header);
		if (ret && ret != -EBADMSG)
			return error_reading(err, ret, folder);
		if (!ret) {
			takeover->whole_until = header.seq;
			ret = journal_replay(takeover, segments.numbers[i], err);
		}
		if (ret != -EBADMSG)
			break;
		error_set(&takeover->damage, 0, "the checkpoint of segment %lld cannot be read",
			  (long long)segments.numbers[i]);
		takeover->whole_until = ret = 0;
	}
	if (ret)
		return ret;
	sandboxes_restore(all);
	/* With nothing to carry over, the last policy need not go into the next checkpoint. */
	return all->by_id.count ? 0 : engine_load(all->engine, empty.data, empty.len, err);
}

/* What the kernel has of the sandbox, or NULL. */
static const struct tracer_unclaimed *enrolment_find(const struct takeover *takeover,
						     const struct sandbox *sandbox)
{
	for (size_t i = 0; i < takeover->enrolled_count; i++) {
		const struct tracer_unclaimed *found = &takeover->enrolled[i];

		/* The first release lost the cgroup's id of a sandbox with resolvers of its own. */
		if (sandbox->cgroup_id ?
			    found->cgroup_id == sandbox->cgroup_id :
			    streq(found->path, sandbox->cgroup) &&
				    !sandbox_by_cgroup(takeover->all, found->cgroup_id))
			return found;
	}
	return NULL;
}

/* Connects a sandbox from the journal to its cgroup, and notes any reason to doubt it. */
static int sandbox_compare(struct takeover *takeover, struct sandbox *sandbox, struct error *err)
{
	const struct tracer_unclaimed *enrolled = enrolment_find(takeover, sandbox);
	AUTO(arena_free) struct arena arena = { 0 };
	const char *doubt = NULL;
	struct event witness;
	bool witnessed, frozen;

	sandbox_refresh(sandbox);
	sandbox->asked = sandbox->inherited = sandbox->resolvers_known = true;
	sandbox->throttle_permille = -1;
	if (enrolled) {
		sandbox_set_cgroup_id(sandbox, enrolled->cgroup_id);
		memcpy(sandbox->kernel_gates, enrolled->by_class, sizeof(sandbox->kernel_gates));
	}
	if (sandbox->cgroup_id && sandbox_open_cgroup(sandbox, err))
		return -EIO;
	if (sandbox->cgroup_fd < 0)
		return 0;

	witnessed = !witness_read(takeover->all, sandbox->cgroup_fd, &arena, &witness);
	frozen = cgroup_read(sandbox->cgroup_fd, "cgroup.freeze", NULL) != 0;
	/* Without a witness, a freeze is ours if the journal explains it or the cgroup is ours. */
	sandbox->ours_to_thaw =
		frozen &&
		(witness_says_frozen(sandbox) ||
		 (!witnessed && (sandbox_is_stopped(sandbox) || sandbox->origin == ORIGIN_RUN)));
	sandbox->frozen = sandbox->ours_to_thaw;
	witness_set_frozen(sandbox, sandbox->ours_to_thaw);

	if (witnessed && witness.seq > takeover->whole_until)
		doubt = "the journal lacks records that decide this sandbox's state: it is damaged, is an older copy, or could not be written";
	else if (!witnessed && takeover->has_hole)
		doubt = "the journal is damaged, and may lack records that decide this sandbox's state";
	else if (!witnessed && sandbox->frozen && sandbox->state == STATE_RUNNING)
		doubt = "it was found frozen, and the journal does not say why";
	else if (!enrolled)
		doubt = "the kernel's programs were removed while no collector ran, so for a time it was neither traced nor gated";
	if (!doubt) {
		sandbox->needed_seq = witnessed ? witness.seq : takeover->whole_until;
		witness_write(sandbox, sandbox->needed_seq);
		return 0;
	}
	table_put(&takeover->doubts, STR_KEY(sandbox->info->id), (void *)doubt);
	if (witnessed && witness.state == STATE_KILLED)
		table_put(&takeover->killed, STR_KEY(sandbox->info->id), sandbox);
	/* The next segment will show no damage, so the doubt must outlast a crash by itself. */
	sandbox->needed_seq = SEQ_IN_DOUBT;
	witness_write(sandbox, SEQ_IN_DOUBT);
	return 0;
}

static void sandbox_resume(const struct takeover *takeover, struct sandbox *sandbox)
{
	const char *doubt = table_get(&takeover->doubts, STR_KEY(sandbox->info->id));
	struct error err;

	if (!sandbox->cgroup_id) {
		sandbox_end(sandbox, "the host was restarted", NULL);
		return;
	}
	if (doubt) {
		outcome_hold_in_doubt(sandbox, doubt);
		witness_require_last(sandbox);
	}
	if (table_get(&takeover->killed, STR_KEY(sandbox->info->id)))
		outcome_record(sandbox, &(struct event){ .kind = KIND_SANDBOX, .op = OP_KILL },
			       NULL);
	if (sandbox_tell_kernel(sandbox, &err) && sandbox->cgroup_fd >= 0)
		outcome_hold_in_doubt(sandbox, err.text);
	usage_reset(sandbox);
}

static int takeover_steps(struct takeover *takeover, struct intake *intake,
			  struct reloader *reloader, struct error *err)
{
	struct sandboxes *all = takeover->all;
	struct recorder *recorder = all->recorder;
	int ret = journal_restore(takeover, err);
	int64_t since = recorder->time;
	size_t needed;

	if (ret)
		return ret;
	needed = MAX(all->by_id.count, takeover->enrolled_count) * DESCRIPTORS_PER_SANDBOX +
		 DESCRIPTORS_SPARE;
	if (!fd_room(needed))
		return error_set(
			err, -EMFILE,
			"the collector needs %zu more file descriptors than it has open: raise its limit (LimitNOFILE, or ulimit -n); the sandboxes stay as they are",
			needed);
	TABLE_EACH(entry, &all->by_id)
		if ((ret = sandbox_compare(takeover, entry->value, err)))
			return ret;
	if (!all->by_id.count)
		recorder_clock_reset(recorder);
	ret = recorder_start(recorder, err);
	if (ret)
		return ret;

	/* Time never runs backwards, so records made now must not outdate those in the ring. */
	if (tracer_produced(all->tracer) > tracer_consumed(all->tracer))
		recorder->ring_time = recorder->time;
	recorder_clock_update(recorder);
	if (*takeover->damage.text) {
		error_prefix(&takeover->damage, 0, "the journal is damaged");
		recorder_gap(recorder, NULL, takeover->damage.text);
	}
	TABLE_EACH(entry, &all->by_id)
		sandbox_resume(takeover, entry->value);
	ret = reload_first_apply(reloader, since, takeover->stopped, err);
	if (!ret)
		ret = tracer_start(all->tracer, err);
	if (ret)
		return ret;
	intake_listen(intake);
	intake_drain(intake);
	discovery_adopt_unknown(all, 0);
	TABLE_EACH(entry, &all->by_id) {
		usage_report_lost(entry->value);
		sandbox_review(entry->value);
	}
	if (all->any_over) {
		intake_drain_always(intake);
		discovery_end_over(all);
	}
	discovery_scan(all);
	recorder_flush(recorder);
	sandboxes_tend(all);
	return 0;
}

int takeover_run(struct sandboxes *all, struct intake *intake, struct reloader *reloader,
		 struct error *err)
{
	struct takeover takeover = { .all = all };
	int ret;

	takeover.enrolled_count = tracer_list_unclaimed(all->tracer, &takeover.enrolled);
	ret = takeover_steps(&takeover, intake, reloader, err);
	free(takeover.enrolled);
	table_free(&takeover.doubts, NULL);
	table_free(&takeover.killed, NULL);
	return ret;
}
