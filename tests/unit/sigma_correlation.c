#include "tests/unit/sigma_support.h"

/* A step's letter is the host that it connects to, and picks the rules. */
#define BASES                                                             \
	RULE_ON("a", "network_connection", "DestinationHostname: [a, x]") \
	RULE_ON("b", "network_connection", "DestinationHostname: [b, x]") \
	RULE_ON("c", "network_connection", "DestinationHostname: c")

static const char *connect_at(struct sigma_set *set, struct sigma_state *state, const char *host,
			      int64_t port, int64_t ns)
{
	struct process process = { .pid = port + 100 };
	struct event event = {
		.kind = KIND_CONNECT,
		.process = &process,
		.net = { .host = host, .port = { port > 0, port } },
	};

	return hits_on(set, state, &event, (struct sigma_context){ .time = ns });
}

static struct sigma_state *saved_and_loaded(struct sigma_state *state)
{
	AUTO(buf_free) struct buf saved = { 0 };
	struct sigma_state *loaded = NULL;

	sigma_state_save(state, &saved);
	buf_add_char(&saved, '!');

	struct cursor in = cursor_over(saved.data, saved.len);

	ck_assert_int_eq(sigma_state_load(&in, &loaded, NULL), 0);
	ck_assert_uint_eq(cursor_left(&in), 1);
	sigma_state_free(state);
	return loaded;
}

/*
 * Steps are like "a80 +5 b!": a connect to host a, port 80; five seconds; and a connect to b, on
 * which the correlation "r" must hit. It runs again with a checkpoint and a reload at each step.
 */
static void check_steps(const char *rules, const char *steps, bool restarts)
{
	AUTO(sigma_free) struct sigma_set *set = compiled(rules);
	AUTO(sigma_state_free) struct sigma_state *state = sigma_state_new();
	int64_t now = 0;
	const char *rest;

	for (const char *at = steps; *at; at = rest + strspn(rest, "! ")) {
		char host[] = { *at, '\0' };
		int64_t number = at[1] == ' ' ? 0 : strtol(at + 1, NULL, 10);

		rest = at + strcspn(at, "! ");
		if (*at == '+') {
			now += number * NS_PER_SEC;
			continue;
		}
		if (restarts) {
			state = saved_and_loaded(state);
			sigma_free(set);
			set = compiled(rules);
		}
		ck_assert_msg(!!strchr(connect_at(set, state, host, number, now), 'r') ==
				      (*rest == '!'),
			      "at \"%s\" of \"%s\"", at, steps);
	}
}

#define PORT "field: DestinationPort"

START_TEST(each_type_hits_when_its_window_says_so)
{
	static const char *const cases[][2] = {
		{ "event_count, rules: a, condition: {gte: 3}", "a b a +10 a! a! +1 a! +11 a a" },
		{ "event_count, rules: [a, b], condition: {gt: 1, lte: 3}", "x b! a! a" },
		{ "event_count, rules: a, condition: {eq: 2}", "a a! a" },
		{ "event_count, rules: a, condition: {neq: 2}", "a! a a!" },
		{ "event_count, rules: a, condition: {lt: 2}", "a! a +11 a!" },
		{ "event_count, rules: a, group-by: [DestinationPort], condition: {gte: 2}",
		  "a1 a2 a a1! a! +11 a2" },
		{ "value_count, rules: a, condition: {gte: 3, " PORT "}",
		  "a1 a1 a2 a +6 a1 a3! +6 a3 a4!" },
		{ "value_count, rules: a, condition: {eq: 1, " PORT "}",
		  "a1! a2 a3 a4 a5 a6 +11 a1!" },
		{ "value_sum, rules: a, condition: {gt: 100, " PORT "}",
		  "a60 +6 a40 a1! a +6 a59 a1!" },
		{ "value_sum, rules: a, condition: {gte: 1kB, " PORT "}", "a999 a1!" },
		{ "value_avg, rules: a, condition: {gte: 50, " PORT "}", "a10 a80 a60! +11 a49" },
		{ "value_median, rules: a, condition: {gte: 50, " PORT "}", "a1 a2 a900 a98!" },
		{ "value_percentile, rules: a, condition: {percentile: 75, gt: 9, " PORT "}",
		  "a1 a1 a1 a30 a30!" },
		{ "temporal, rules: [a, b]", "b a! b! c +11 a +11 b x!" },
		{ "temporal, rules: [a, b, c], condition: {gte: 2}", "c c a!" },
		{ "temporal_ordered, rules: [a, b]", "b a +10 b! b! a +11 b" },
		{ "temporal_ordered, rules: [a, b]", "x x!" },
		{ "temporal_ordered, rules: [a, a]", "a a!" },
		{ "temporal_ordered, rules: [a, b, c]", "a c b +6 a +6 c b c!" },
		{ "temporal_ordered, rules: [a, b], group-by: [n], "
		  "aliases: {n: {a: DestinationPort, b: ProcessId}}",
		  "a101 b101 b2 b1!" },
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		AUTO(free)
		char *rules =
			xprintf(CORRELATION("r", "timespan: 10s, type: %s") BASES, cases[i / 2][0]);

		check_steps(rules, cases[i / 2][1], i % 2);
	}
}
END_TEST

START_TEST(correlations_chain_and_take_filters)
{
	const char *chain = CORRELATION("r",
					"type: temporal_ordered, rules: [many, b], timespan: 1m")
		CORRELATION("many",
			    "type: event_count, rules: a, timespan: 5s, condition: {gte: 2}") BASES;
	AUTO(free)
	char *filtered = xprintf("%s---\n{title: f, filter: {rules: many, s: {DestinationPort: 1}, "
				 "condition: not s}}",
				 chain);

	check_steps(chain, "a +6 a b a +60 b! +1 b", true);
	check_steps(filtered, "a1 a2 b a2 b!", false);
}
END_TEST

START_TEST(named_rules_are_silent_unless_generated)
{
	static const char *const cases[][2] = {
		{ "correlation: {type: temporal, timespan: 1M, rules: a}", "b r" },
		{ "correlation: {type: temporal, timespan: 1y, rules: a, generate: true}",
		  "a b r" },
		{ "correlation: {type: temporal, timespan: 1d, rules: a}, generate: true",
		  "a b r" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free) char *text = xprintf(BASES "---\n{title: r, name: r, %s}", cases[i][0]);
		AUTO(sigma_free) struct sigma_set *set = compiled(text);
		AUTO(sigma_state_free) struct sigma_state *state = sigma_state_new();

		ck_assert_str_eq(connect_at(set, state, "x", 1, 0), cases[i][1]);
	}
}
END_TEST

#define COUNT(more) BASES CORRELATION("r", "type: event_count, timespan: 1m, " more)

START_TEST(a_reload_keeps_windows_that_mean_the_same)
{
	static const char *const cases[][2] = {
		{ COUNT("rules: a, condition: {gte: 2}"), "r" },
		{ COUNT("rules: [a, b], condition: {gte: 2}"), "" },
		{ COUNT("rules: a, group-by: [User], condition: {gte: 2}"), "" },
	};
	AUTO(sigma_free) struct sigma_set *old = compiled(COUNT("rules: a, condition: {gte: 9}"));

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(sigma_free) struct sigma_set *new = compiled(cases[i][0]);
		AUTO(sigma_state_free) struct sigma_state *state = sigma_state_new();

		connect_at(old, state, "a", 1, 0);
		ck_assert_str_eq(connect_at(new, state, "a", 1, 1), cases[i][1]);
	}
}
END_TEST

START_TEST(memory_is_bounded_and_large_counts_stay_right)
{
	AUTO(sigma_free)
	struct sigma_set *set = compiled(
		COUNT("rules: a, condition: {gte: 50000}")
			CORRELATION("g", "type: event_count, timespan: 1h, rules: a, "
					 "group-by: [DestinationPort], condition: {gte: 2}")
				CORRELATION("v", "type: value_count, timespan: 1h, rules: a, "
						 "condition: {lt: 0, " PORT "}"));
	AUTO(sigma_state_free) struct sigma_state *state = sigma_state_new();
	AUTO(buf_free) struct buf saved = { 0 };
	int64_t count = 1;

	while (!*connect_at(set, state, "a", count, count * NS_PER_MS) && count < 60000)
		count++;
	ck_assert_int_eq(count, 50000);
	sigma_state_save(state, &saved);
	ck_assert_uint_lt(saved.len, 100000);
	ck_assert_str_eq(connect_at(set, state, "a", count - 1000, count * NS_PER_MS), "r g");
	ck_assert_str_eq(connect_at(set, state, "a", 1, 200 * NS_PER_SEC), "");
}
END_TEST

START_TEST(unrelated_later_steps_do_not_push_a_run_out)
{
	AUTO(sigma_free)
	struct sigma_set *set = compiled(BASES CORRELATION(
		"r",
		"type: temporal_ordered, rules: [a, b], timespan: 1m, group-by: DestinationPort"));
	AUTO(sigma_state_free) struct sigma_state *state = sigma_state_new();

	connect_at(set, state, "a", 1, 0);
	for (int port = 2; port < 3000; port++)
		connect_at(set, state, "b", port, 0);
	ck_assert_str_eq(connect_at(set, state, "b", 1, 0), "r");
}
END_TEST

START_TEST(damaged_windows_are_refused_or_harmless)
{
	AUTO(sigma_free)
	struct sigma_set *set = compiled(COUNT("rules: a, condition: {gte: 2}") CORRELATION(
		"t", "type: temporal, rules: [a, b], timespan: 1m"));
	AUTO(sigma_state_free) struct sigma_state *state = sigma_state_new();
	AUTO(buf_free) struct buf saved = { 0 };

	connect_at(set, state, "a", 1, 5);
	sigma_state_save(state, &saved);
	for (size_t at = 0; at < saved.len; at++) {
		AUTO(sigma_state_free) struct sigma_state *loaded = NULL;
		struct cursor cut = cursor_over(saved.data, at);
		struct cursor whole = cursor_over(saved.data, saved.len);

		ck_assert_int_eq(sigma_state_load(&cut, &loaded, NULL), -EBADMSG);
		saved.data[at] ^= 3;
		if (!sigma_state_load(&whole, &loaded, NULL))
			connect_at(set, loaded, "x", 1, 6);
		saved.data[at] ^= 3;
	}
}
END_TEST

UNIT_SUITE(sigma_correlation, each_type_hits_when_its_window_says_so,
	   correlations_chain_and_take_filters, named_rules_are_silent_unless_generated,
	   a_reload_keeps_windows_that_mean_the_same, memory_is_bounded_and_large_counts_stay_right,
	   unrelated_later_steps_do_not_push_a_run_out, damaged_windows_are_refused_or_harmless);
