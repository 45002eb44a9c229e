#include "rules/engine/limit.h"

#include "common/base/text.h"
#include "rules/engine/allow.h"
#include "rules/engine/stored.h"

#define AMOUNT_MAX (1LL << 55) /* keeps the sum of all slots from overflowing */

/* The measures come first, by enum measure. */
static const char *const limit_keys[] = {
	"exec",		  "exit",	  "open",      "delete", "rename", "change", "connect",
	"listen",	  "dns",	  "privilege", "read",	 "write",  "cpu_ms", "sent_bytes",
	"received_bytes", "memory_bytes", "tasks",     "per",	 "action", NULL,
};

_Static_assert(ARRAY_SIZE(limit_keys) == MEASURE_COUNT + 3, "a key for each measure");
_Static_assert(KIND_EXEC + MEASURE_PRIVILEGE == KIND_PRIVILEGE, "measures follow the kinds");

static bool is_level(enum measure measure)
{
	return measure == MEASURE_MEMORY_BYTES || measure == MEASURE_TASKS;
}

static bool is_bytes(enum measure measure)
{
	return measure >= MEASURE_SENT_BYTES && measure <= MEASURE_MEMORY_BYTES;
}

static int measure_parse(const struct yaml *node, struct limit *limit, struct error *err)
{
	const struct yaml *found = NULL;

	for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
		const struct yaml *value = yaml_get(node, limit_keys[measure]);

		if (value && found)
			return yaml_error(
				value, err,
				"a limit counts one thing; give \"%s\" and \"%s\" an item each",
				found->key, value->key);
		if (value) {
			found = value;
			limit->measure = measure;
		}
	}
	if (!found)
		return yaml_error(
			node, err,
			"this limit counts nothing; write it like {exec: 2000, per: 1m, action: throttle}");
	return is_bytes(limit->measure) ? yaml_size(found, &limit->max, err) :
					  yaml_int(found, 0, AMOUNT_MAX, &limit->max, err);
}

static const char *limit_describe(struct arena *arena, const struct limit *limit)
{
	AUTO(buf_free) struct buf text = { 0 };

	buf_printf(&text, "The profile limits %s to ", limit_keys[limit->measure]);
	if (is_bytes(limit->measure))
		size_format(&text, limit->max);
	else
		buf_add_int(&text, limit->max);
	if (limit->per) {
		buf_add_str(&text, " per ");
		duration_format(&text, limit->per);
	}
	return arena_printf(arena, "%s.", text.data);
}

static int limit_parse(struct arena *arena, const struct yaml *node, struct limit *limit,
		       struct error *err)
{
	int ret = yaml_check_keys(node, limit_keys, err);

	limit->action = ACTION_PAUSE;
	limit->per = DURATION_NEVER;
	if (!ret)
		ret = measure_parse(node, limit, err);
	if (!ret)
		ret = yaml_duration(yaml_get(node, "per"), &limit->per, err);
	if (!ret)
		ret = action_parse(yaml_get(node, "action"), &limit->action, err);
	if (ret)
		return ret;
	if (limit->per < NS_PER_MS)
		return yaml_error(yaml_get(node, "per"), err,
				  "\"per\" must be 1ms or more; leave it out to limit the total");
	if (limit->per == DURATION_NEVER || is_level(limit->measure))
		limit->per = 0;
	limit->message = limit_describe(arena, limit);
	return 0;
}

int limits_parse(struct arena *arena, const struct yaml *node, const struct limit **limits,
		 size_t *count, struct error *err)
{
	struct limit *parsed;
	size_t done = 0;

	if (!node)
		return 0;
	if (node->type != YAML_LIST)
		return yaml_error(
			node, err,
			"\"limits\" is a list, as in [{exec: 2000, per: 1m, action: throttle}]");
	if (node->count > LIMITS_MAX)
		return yaml_error(node, err, "a profile has at most %d limits", LIMITS_MAX);
	parsed = arena_alloc(arena, (node->count + 1) * sizeof(*parsed));
	YAML_EACH(item, node) {
		int ret = limit_parse(arena, item, &parsed[done++], err);

		if (ret)
			return ret;
	}
	*limits = parsed;
	*count = done;
	return 0;
}

struct opt limit_amount(const struct limit *limit, const struct event *event)
{
	/* These say more about bytes and connections that other records have counted. */
	if (event->kind == KIND_FLOW || event_is_from_bytes(event))
		return (struct opt){ 0 };
	switch (limit->measure) {
	case MEASURE_READ:
		return (struct opt){ event_classes(event) & 1U << CLASS_READ, 1 };
	case MEASURE_WRITE:
		return (struct opt){ event_classes(event) & 1U << CLASS_WRITE, 1 };
	case MEASURE_CPU_MS:
		return event->usage.cpu_ms;
	case MEASURE_SENT_BYTES:
		return event->usage.sent_bytes;
	case MEASURE_RECEIVED_BYTES:
		return event->usage.received_bytes;
	case MEASURE_MEMORY_BYTES:
		return event->usage.memory_bytes;
	case MEASURE_TASKS:
		return event->usage.tasks;
	case MEASURE_EXEC:
		/* A search along PATH starts nothing. */
		return (struct opt){ event->kind == KIND_EXEC && !streq(event->result, "ENOENT"),
				     1 };
	default:
		return (struct opt){ event->kind == KIND_EXEC + limit->measure, 1 };
	}
}

unsigned int limit_file_classes(const struct limit *limit)
{
	static const unsigned int classes[MEASURE_COUNT] = {
		[MEASURE_OPEN] = 1U << CLASS_READ | 1U << CLASS_WRITE,
		[MEASURE_DELETE] = 1U << CLASS_DELETE,
		[MEASURE_RENAME] = 1U << CLASS_DELETE,
		[MEASURE_CHANGE] = 1U << CLASS_WRITE,
		[MEASURE_READ] = 1U << CLASS_READ,
		[MEASURE_WRITE] = 1U << CLASS_WRITE,
	};

	return classes[limit->measure];
}

static void window_advance(struct limit_window *window, int64_t now)
{
	int64_t slot = now / (window->per / LIMIT_SLOTS);

	for (int64_t step = MIN(slot - window->slot, LIMIT_SLOTS); step > 0; step--) {
		int64_t *expired = &window->slots[(slot - step + 1) % LIMIT_SLOTS];

		window->total -= *expired;
		*expired = 0;
	}
	window->slot = MAX(window->slot, slot);
}

bool limit_exceeded(const struct limit *limit, struct limit_window *window, int64_t now,
		    int64_t amount)
{
	if (is_level(limit->measure)) {
		window->excused = window->excused && amount > limit->max;
		return amount > limit->max && !window->excused;
	}
	if (window->per)
		window_advance(window, now);
	return amount > 0 && amount > limit->max - window->total;
}

void limit_charge(struct limit_window *window, int64_t amount)
{
	int64_t *slot = &window->slots[window->slot % LIMIT_SLOTS];

	if (is_level(window->measure) || amount <= 0)
		return;
	amount = MIN(amount, AMOUNT_MAX - *slot);
	*slot += amount;
	window->total += amount;
}

void limit_excuse(struct limit_window *window)
{
	memset(window->slots, 0, sizeof(window->slots));
	window->total = 0;
	window->excused = is_level(window->measure);
}

void limit_window_save(const struct limit_window *window, struct buf *out)
{
	save_int(out, window->measure);
	save_int(out, window->per);
	save_int(out, window->slot);
	save_int(out, window->excused);
	for (size_t i = 0; i < LIMIT_SLOTS; i++)
		save_int(out, window->slots[i]);
}

void limit_window_load(struct limit_window *window, struct cursor *in)
{
	window->measure = (enum measure)load_int(in, MEASURE_COUNT - 1);
	window->per = load_int(in, INT64_MAX);
	window->slot = load_int(in, INT64_MAX);
	window->excused = load_int(in, 1);
	window->total = 0;
	for (size_t i = 0; i < LIMIT_SLOTS; i++) {
		window->slots[i] = load_int(in, AMOUNT_MAX);
		window->total += window->slots[i];
	}
}
