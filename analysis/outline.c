#include "analysis/outline.h"

#include "common/base/json.h"
#include "common/base/table.h"

#define CURVE_FALL_INTERVAL_NS NS_PER_SEC

/* Halves the curve, keeping the lowest and highest of every four points, so no peak is lost. */
static void curve_thin(struct outline *outline)
{
	size_t kept = 0;

	for (size_t i = 0; i + 4 <= outline->curve_len; i += 4) {
		const struct risk_point *four = &outline->curve[i];
		struct risk_point early, late;
		size_t low = 0, high = 3;

		for (size_t k = 0; k < 4; k++) {
			if (four[k].risk < four[low].risk)
				low = k;
			if (four[k].risk > four[high].risk)
				high = k;
		}
		early = four[MIN(low, high)];
		late = four[MAX(low, high)];
		outline->curve[kept++] = early;
		outline->curve[kept++] = late;
	}
	outline->curve_len = kept;
}

static void curve_push(struct outline *outline, int64_t time, int64_t risk)
{
	if (!outline->curve)
		outline->curve = xalloc(outline->curve_max * sizeof(*outline->curve));
	if (outline->curve_len == outline->curve_max)
		curve_thin(outline);
	outline->curve[outline->curve_len++] = (struct risk_point){ time, risk };
}

/* Risk decays with every record, so a fall makes a point only now and then. */
static void curve_add(struct outline *outline, const struct event *event)
{
	bool taken_back = event->op == OP_APPROVE || event->op == OP_RESUME;
	bool sudden = taken_back || event->risk.value > outline->risk;

	if (outline->curve_len) {
		struct risk_point last = outline->curve[outline->curve_len - 1];

		if (event->time < last.time || event->risk.value == last.risk ||
		    (!sudden && event->time - last.time < CURVE_FALL_INTERVAL_NS))
			return;
		if (taken_back)
			curve_push(outline, event->time, outline->risk);
	}
	curve_push(outline, event->time, event->risk.value);
}

static void identify(struct outline *outline, const struct event *event)
{
	const struct event *old = outline->identity;
	struct event identity = { .sandbox = event->sandbox,
				  .host = event->host,
				  .cgroup = event->cgroup,
				  .gates = event->gates };
	struct arena arena = { 0 };

	if (old && !identity.cgroup)
		identity.cgroup = old->cgroup;
	if (old && !identity.gates.len)
		identity.gates = old->gates;
	outline->identity = event_copy(&arena, &identity);
	arena_free(&outline->arena);
	outline->arena = arena;
}

static uint64_t exec_hash(const struct event *event)
{
	const struct process *process = event->process;

	if (event->kind != KIND_EXEC || !process || !process->id || !process->argv.len)
		return 0;
	return hash_bytes(process->argv.data, process->argv.len,
			  hash_bytes(STR_KEY(process->id), 0));
}

bool outline_is_retry(const struct outline *outline, const struct event *event)
{
	return event->action == ACTION_DENY && outline->last_stopped &&
	       outline->last_stopped == exec_hash(event);
}

void outline_add(struct outline *outline, const struct event *event)
{
	enum op op = event->kind == KIND_SANDBOX ? event->op : OP_NONE;

	if (!outline->identity) {
		outline->started = event->time;
		outline->state = STATE_RUNNING;
	}
	if (!outline->identity || op == OP_START || op == OP_SET)
		identify(outline, event);
	if (op == OP_STATE && event->state)
		outline->state = event->state;
	if (op == OP_END)
		outline->ended = event->time;
	if (!outline->ended)
		outline->latest = MAX(outline->latest, event->time);
	if (event->risk.set) {
		curve_add(outline, event);
		outline->risk = event->risk.value;
		outline->peak_risk = MAX(outline->peak_risk, outline->risk);
	}
	if (outline_is_retry(outline, event))
		return;
	outline->findings += (int64_t)event->finding_count;
	if (event_intervenes(event) && event->enforced != FLAG_FALSE) {
		outline->interventions++;
		outline->last_stopped = exec_hash(event);
	}
}

void outline_describe_curve(const struct outline *outline, struct buf *json)
{
	json_open_array(json, "history");
	for (size_t i = 0; i < outline->curve_len; i++) {
		json_open_array(json, NULL);
		json_int(json, NULL, outline->curve[i].time / NS_PER_MS);
		json_milli(json, NULL, outline->curve[i].risk);
		json_close_array(json);
	}
	json_close_array(json);
}

void outline_describe(const struct outline *outline, struct buf *json)
{
	const struct event *identity = outline->identity;
	bool over = outline->ended && outline->state != STATE_KILLED;

	json_str(json, "id", identity->sandbox->id);
	json_str(json, "name", identity->sandbox->name);
	json_str(json, "profile", identity->sandbox->profile);
	json_str(json, "workspace", identity->sandbox->workspace);
	json_str(json, "agent", identity->sandbox->agent);
	json_str(json, "started_by", identity->sandbox->started_by);
	if (identity->sandbox->identity.subject) {
		json_open(json, "identity");
		json_str(json, "issuer", identity->sandbox->identity.issuer);
		json_str(json, "subject", identity->sandbox->identity.subject);
		json_close(json);
	}
	json_pairs(json, "labels", identity->sandbox->labels);
	json_str(json, "host", identity->host);
	json_str(json, "cgroup", identity->cgroup);
	json_pairs(json, "gates", identity->gates);
	json_str(json, "state", over ? "ended" : state_names[outline->state]);
	json_time(json, "started", outline->started);
	json_time(json, "latest", outline->ended ?: outline->latest);
	if (outline->ended)
		json_time(json, "ended", outline->ended);
	json_milli(json, "risk", outline->risk);
	json_milli(json, "peak_risk", outline->peak_risk);
	json_int(json, "findings", outline->findings);
	json_int(json, "interventions", outline->interventions);
	outline_describe_curve(outline, json);
}

void outline_free(struct outline *outline)
{
	arena_free(&outline->arena);
	free(outline->curve);
}
