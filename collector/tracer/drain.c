/* Reading the ring, and handing its records on. */
#include <time.h>

#include "collector/tracer/connections.h"
#include "collector/tracer/dns_stream.h"
#include "collector/tracer/restart.h"
#include "collector/tracer/state.h"

struct drain {
	struct tracer *tracer;
	const struct tracer_sink *sink;
};

int tracer_fd(const struct tracer *tracer)
{
	return tracer->ring.wakeup_fd;
}

uint64_t tracer_ring_id(const struct tracer *tracer)
{
	return tracer->shared->ring_id;
}

size_t tracer_ring_size(const struct tracer *tracer)
{
	return tracer->settings.ring_size;
}

uint64_t tracer_produced(const struct tracer *tracer)
{
	return ring_produced(&tracer->ring);
}

uint64_t tracer_consumed(const struct tracer *tracer)
{
	return tracer->ring.consumed;
}

bool tracer_arm(struct tracer *tracer)
{
	__atomic_store_n(&tracer->shared->armed, ARMED_FOR_ANY, __ATOMIC_SEQ_CST);
	return tracer_produced(tracer) == tracer_consumed(tracer);
}

bool tracer_arm_if_quiet(struct tracer *tracer)
{
	struct shared_state *shared = tracer->shared;

	__atomic_store_n(&shared->armed, ARMED_FOR_NOTICED, __ATOMIC_SEQ_CST);
	if (!__atomic_exchange_n(&shared->noticed_any, false, __ATOMIC_SEQ_CST))
		return true;
	shared->armed = ARMED_NOT;
	return false;
}

int tracer_last_cpu(const struct tracer *tracer)
{
	return (int)tracer->shared->last_cpu;
}

void tracer_release(struct tracer *tracer, uint64_t position)
{
	ring_release(&tracer->ring, position);
}

void tracer_skip(struct tracer *tracer, uint64_t position)
{
	if (position > tracer_consumed(tracer) && position <= tracer_produced(tracer))
		tracer->ring.consumed = position;
}

/* The boot time changes only when the wall clock is set, so a slow reading cannot reorder events.
 */
static void boot_time_update(struct tracer *tracer)
{
	int64_t before = clock_wall_ns();
	int64_t up_ns = clock_boot_ns();
	int64_t after = clock_wall_ns();

	tracer->boot_time = MIN(MAX(tracer->boot_time, before - up_ns), after - up_ns);
}

/* Keeps the key for tracer_answer(). False if an earlier collector was asked: that call asks again.
 */
static bool ask_note(struct tracer *tracer, const struct parsed *record)
{
	if (!record->parts[PART_ASK].data)
		return false;
	memcpy(&tracer->last.key, record->parts[PART_ASK].data, sizeof(tracer->last.key));
	return tracer->last.key.generation == tracer->settings.generation;
}

static void call_deliver(const struct drain *drain, struct enrolment *enrolment,
			 const struct parsed *record, size_t size)
{
	struct tracer *tracer = drain->tracer;
	struct sandbox_tables tables = { .source = &tracer->source,
					 .processes = &enrolment->processes,
					 .hosts = &enrolment->hosts };
	struct traced traced;

	if (record->head->gate && !ask_note(tracer, record))
		return;
	bool is_event = record_decode(&tracer->decoder, &tables, record, &traced);

	tracer->sweep_due |= tables.discovered;
	if (tables.ended && tables.ended->found_at_enrolment)
		member_remove(tracer, enrolment, tables.ended);
	if (!names_complete(&tracer->namer, &enrolment->names, &traced.event,
			    tracer->decoder.path_has_folders))
		decode_cut(&tracer->decoder, CUT_NAMES, &traced.event);
	if (tables.forked)
		drain->sink->forked(drain->sink->context, record->head->cgroup_id,
				    tables.forked->parent_id, tables.forked->id);
	if (!is_event)
		return;
	traced.size = size;
	traced.event.time = tracer->boot_time + (int64_t)record->head->time;
	drain->sink->call(drain->sink->context, &traced);
	if (record->parts[PART_CONNECTION].data && enrolment->slot)
		connection_deliver(tracer, record, &traced, drain->sink);
}

/* Makes a record of each answer that this segment completes. */
static void dns_segment_deliver(const struct drain *drain, struct enrolment *enrolment,
				const struct parsed *record, size_t size)
{
	const struct part_view *segment = &record->parts[PART_DATA];
	AUTO(buf_free) struct buf answers = { 0 };
	struct parsed answer = *record;

	dns_stream_add(&enrolment->dns_streams, record->head->value >> 32,
		       (uint32_t)record->head->value, cursor_over(segment->data, segment->len),
		       segment->len == COPY_BYTES, &answers);
	for (struct cursor in = cursor_over(answers.data, answers.len);
	     cursor_left(&in) && enrolment->slot; size = 0) {
		size_t len = 0;

		answer.parts[PART_DATA].data = cursor_blob(&in, &len);
		answer.parts[PART_DATA].len = len;
		call_deliver(drain, enrolment, &answer, size);
	}
}

static struct enrolment *enrolment_known(const struct tracer *tracer, uint64_t cgroup_id)
{
	struct enrolment *enrolment = enrolment_find(tracer, cgroup_id);

	return enrolment && (enrolment->announced || enrolment->inherited) ? enrolment : NULL;
}

static void record_deliver(const struct drain *drain, const struct parsed *record, size_t size)
{
	const struct record *head = record->head;
	struct tracer *tracer = drain->tracer;
	struct enrolment *enrolment = enrolment_known(tracer, head->cgroup_id);
	int64_t time = tracer->boot_time + (int64_t)head->time;

	if (head->type == RECORD_INTERRUPTED) {
		exec_restart((struct task_id){ .pid = head->pid, .start = head->start });
		return;
	}
	if (head->type == RECORD_APPEARED && record->parts[PART_PATH].data) {
		patterns_appeared(tracer, head->cgroup_id, record->parts[PART_PATH].data, time,
				  drain->sink);
		return;
	}
	if (!(enrolment && enrolment->announced) && tracer->shared->unreported_any) {
		patterns_catch_up(tracer, drain->sink);
		enrolment = enrolment_known(tracer, head->cgroup_id);
	}
	if (enrolment && head->type == RECORD_REMOVED)
		drain->sink->removed(drain->sink->context, head->cgroup_id, time);
	else if (enrolment && (head->type == RECORD_CONNECTION || head->type == RECORD_OUTGOING))
		connection_deliver(tracer, record, NULL, drain->sink);
	else if (enrolment && head->type == RECORD_DNS && head->flags & RECORD_STREAM)
		dns_segment_deliver(drain, enrolment, record, size);
	else if (enrolment)
		call_deliver(drain, enrolment, record, size);
}

void tracer_drain(struct tracer *tracer, uint64_t until, const struct tracer_sink *sink)
{
	struct drain drain = { tracer, sink };
	uint64_t produced = tracer_produced(tracer);
	const void *data;
	size_t len;

	boot_time_update(tracer);
	while ((data = ring_next(&tracer->ring, MIN(until, produced), &len))) {
		struct parsed record;

		if (record_parse(data, len, &record))
			record_deliver(&drain, &record,
				       tracer->ring.consumed - tracer->ring.in_use);
	}
	patterns_catch_up(tracer, sink);
	enrolments_free_forgotten(tracer);
	tracer->shared->drained = tracer_consumed(tracer);
	ring_clear_wakeups(&tracer->ring);
}

void tracer_remember(struct tracer *tracer, uint64_t cgroup_id, const struct event *event)
{
	struct enrolment *enrolment = enrolment_find(tracer, cgroup_id);
	uint8_t ip[IP_BYTES];

	if (!enrolment)
		return;
	proc_restore(&enrolment->processes, event);
	tracer->sweep_due = true;
	if (event->kind != KIND_DNS || !event->dns.name)
		return;
	STRLIST_EACH(answer, event->dns.answers)
		if (ip_parse(answer, ip))
			hosts_add(&enrolment->hosts, ip, event->process ? event->process->pid : 0,
				  event->dns.name);
}
