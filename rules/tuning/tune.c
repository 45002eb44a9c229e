#include "rules/tuning/tune.h"

#include "common/base/json.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "rules/engine/profile.h"

#define APPROVALS_MIN 2 /* one approval says "this once", and not "always" */
#define THRESHOLD_STEP (10 * 1000LL)

struct judgement {
	bool justified, annotated;
};

/* One place where advice could be given: a rule and a selection, or a built-in and a profile. */
struct topic {
	const struct sigma_rule *builtin;
	const char *rule, *name, *profile, *category;
	const char *detail; /* a filter's selection, or an entry for an allow list */
	const char *example;
	int64_t against, upheld;
	bool annotated; /* somebody called a finding false in so many words */
	size_t advice; /* its index plus one, or 0 */
	int64_t raised; /* the threshold that is advised */
	int64_t threshold, highest_against, lowest_upheld; /* risks */
};

struct tuner {
	struct arena arena;
	struct table judgements; /* by the record's id, or its seq in decimal */
	struct table topics;
	struct advice *advice;
	size_t advice_count, approved_once;
};

/* The Sigma fields that pin down one action of each kind. */
static const char *const selection_fields[KIND_COUNT][4] = {
	[KIND_EXEC] = { "Image", "CommandLine" },
	[KIND_EXIT] = { "Image", "CommandLine" },
	[KIND_OPEN] = { "Image", "TargetFilename", "Access" },
	[KIND_DELETE] = { "Image", "TargetFilename" },
	[KIND_RENAME] = { "Image", "TargetFilename" },
	[KIND_CHANGE] = { "Image", "TargetFilename" },
	[KIND_CONNECT] = { "Image", "DestinationHostname", "DestinationPort", "SocketPath" },
	[KIND_LISTEN] = { "Image", "DestinationPort", "SocketPath" },
	[KIND_DNS] = { "QueryName" },
	[KIND_PRIVILEGE] = { "Image", "Call" },
	[KIND_TOOL] = { "ToolName", "ToolInput" },
	[KIND_SIGNAL] = { "Image", "TargetImage", "Signal" },
};

struct tuner *tuner_new(void)
{
	return xalloc(sizeof(struct tuner));
}

void tuner_free(struct tuner *tuner)
{
	table_free(&tuner->judgements, NULL);
	table_free(&tuner->topics, NULL);
	free(tuner->advice);
	arena_free(&tuner->arena);
	free(tuner);
}

void tuner_hear(struct tuner *tuner, const struct event *event)
{
	bool annotation = event->op == OP_ANNOTATE;
	const char *id = annotation ? event->ref : event->request;
	struct judgement *judgement;

	if (event->kind != KIND_APPROVAL || !id ||
	    !(annotation || event->op == OP_APPROVE || event->op == OP_DENY))
		return;
	judgement = table_get(&tuner->judgements, STR_KEY(id));
	if (judgement && judgement->annotated && !annotation)
		return;
	judgement = arena_alloc(&tuner->arena, sizeof(*judgement));
	judgement->annotated = annotation;
	judgement->justified = annotation ? event->justified == FLAG_TRUE : event->op == OP_DENY;
	table_put(&tuner->judgements, STR_KEY(id), judgement);
}

static const struct judgement *judgement_of(const struct tuner *tuner, const struct event *event)
{
	const char *seq = event->id ? strrchr(event->id, '-') : NULL;
	const struct judgement *by_id =
		event->id ? table_get(&tuner->judgements, STR_KEY(event->id)) : NULL;
	const struct judgement *by_seq =
		seq ? table_get(&tuner->judgements, STR_KEY(seq + 1)) : NULL;

	return by_id && (by_id->annotated || !by_seq) ? by_id : by_seq;
}

bool tuner_upholds(const struct tuner *tuner, const struct event *event)
{
	const struct judgement *judgement = judgement_of(tuner, event);

	return judgement && judgement->justified;
}

/* A YAML string for a Sigma value that matches this text; a byte that is not text becomes "?". */
static void value_add(struct buf *out, const char *text)
{
	AUTO(buf_free) struct buf value = { 0 };
	AUTO(buf_free) struct buf plain = { 0 };

	sigma_escape(&value, text);
	for (size_t at = 0, width; at < value.len; at += MAX(width, (size_t)1)) {
		width = utf8_length(value.data + at, value.len - at);
		buf_add(&plain, width ? value.data + at : "?", MAX(width, (size_t)1));
	}
	json_quote(out, buf_str(&plain), plain.len, false);
}

static const char *field_value(const char *field, const struct event *event, struct buf *values)
{
	const struct process *process = event->process;

	/* Of Image's values, the script says most, and the real file is the hardest to borrow. */
	if (streq(field, "Image") && process && (process->script || process->exe))
		return process->script ? process->script : process->exe;
	buf_truncate(values, 0);
	sigma_field_values(field, event, &(struct sigma_context){ 0 }, values);
	return values->len ? values->data : NULL;
}

static void selection_write(struct buf *out, const struct event *event)
{
	AUTO(buf_free) struct buf values = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(selection_fields[0]); i++) {
		const char *field = selection_fields[event->kind][i], *value;

		if (streq(field, "DestinationHostname") && !event->net.host)
			field = "DestinationIp";
		/* An agent's wrapper has random names in it, and would never match again. */
		if (streq(field, "CommandLine") && event->process && event->process->command)
			field = "Command";
		value = field ? field_value(field, event, &values) : NULL;
		if (!value)
			continue;
		/* Case matters on Linux: "git branch -d" must not excuse "-D". */
		buf_printf(out, "    %s%s: ", field,
			   strstr("Image CommandLine TargetFilename SocketPath", field) ? "|cased" :
											  "");
		if (streq(field, "DestinationPort"))
			buf_add_str(out, value);
		else
			value_add(out, value);
		buf_add_char(out, '\n');
	}
}

static void allow_entry_write(struct buf *out, const struct event *event)
{
	enum allow_kind kind = allow_kind_of(event);
	AUTO(buf_free) struct buf values = { 0 };
	const char *path = kind == ALLOW_EXEC  ? field_value("Image", event, &values) :
			   kind == ALLOW_WRITE ? event->file.path :
						 event->net.path;

	if (kind == ALLOW_EGRESS)
		allow_destination(out, event);
	else if (path)
		buf_add_str(out, path);
}

static bool builtin_within(const struct sigma_rule *builtin, enum builtin first, size_t count)
{
	return builtin && builtin->index >= first && builtin->index < first + count;
}

/* Returns where in the key the topic's detail starts. */
static size_t topic_key(struct buf *key, const struct event *event, const struct finding *finding,
			const char *profile)
{
	const struct sigma_rule *builtin = builtin_find(finding->rule);

	strlist_add(key, finding->rule);
	strlist_add(key, builtin ? profile : kind_names[event->kind]);

	size_t detail = key->len;

	if (!builtin)
		selection_write(key, event);
	else if (builtin_within(builtin, BUILTIN_ALLOW_EXEC, ALLOW_KINDS))
		allow_entry_write(key, event);
	return detail;
}

static struct topic *topic_get(struct tuner *tuner, const struct event *event,
			       const struct finding *finding, const char *profile)
{
	AUTO(buf_free) struct buf key = { 0 };
	AUTO(buf_free) struct buf example = { 0 };
	size_t detail = topic_key(&key, event, finding, profile);
	struct topic *topic = table_get(&tuner->topics, key.data, key.len);

	if (topic)
		return topic;
	event_describe(&example, event);
	topic = arena_alloc(&tuner->arena, sizeof(*topic));
	*topic = (struct topic){
		.builtin = builtin_find(finding->rule),
		.rule = arena_strdup(&tuner->arena, finding->rule),
		.name = arena_strdup(&tuner->arena, finding->name ? finding->name : finding->rule),
		.profile = arena_strdup(&tuner->arena, profile),
		.category = sigma_category(event),
		.detail = arena_strdup(&tuner->arena, key.data + detail),
		.example = arena_strdup(&tuner->arena, buf_str(&example)),
		.lowest_upheld = INT64_MAX,
	};
	table_put(&tuner->topics, key.data, key.len, topic);
	return topic;
}

static void topic_count(struct topic *topic, const struct event *event,
			const struct judgement *judgement, const struct profile *profile)
{
	if (judgement->justified) {
		topic->upheld++;
		topic->lowest_upheld = MIN(topic->lowest_upheld, event->risk.value);
	} else {
		topic->against++;
		topic->annotated |= judgement->annotated;
		topic->highest_against = MAX(topic->highest_against, event->risk.value);
	}
	if (profile && builtin_within(topic->builtin, BUILTIN_RISK, THRESHOLD_COUNT))
		topic->threshold = profile->thresholds[topic->builtin->index - BUILTIN_RISK];
}

/* A result record stands for the call that it reports on. */
static struct event call_of(const struct event *event)
{
	struct event call = *event;

	if (event->kind == KIND_RESULT)
		call.kind =
			(enum kind)MAX(event->call ? word_index(event->call, kind_names) : 0, 0);
	return call;
}

void tuner_weigh(struct tuner *tuner, const struct event *event, const struct profile *profile)
{
	const struct judgement *judgement =
		event->finding_count ? judgement_of(tuner, event) : NULL;
	struct event call = call_of(event);

	if (!judgement || !kind_info[event->kind].is_scored)
		return;
	for (size_t i = 0; kind_info[call.kind].is_activity && i < event->finding_count; i++) {
		const struct finding *finding = &event->findings[i];

		/* An approval is about what asked; a denial speaks for all that was found. */
		if (!finding->rule ||
		    (!judgement->annotated && !judgement->justified &&
		     (finding->action != ACTION_PAUSE || finding->shadow == FLAG_TRUE)))
			continue;
		topic_count(
			topic_get(tuner, &call, finding, profile ? profile->name : PROFILE_DEFAULT),
			event, judgement, profile);
	}
}

static const char *quoted(struct tuner *tuner, const char *text)
{
	AUTO(buf_free) struct buf out = { 0 };

	json_quote(&out, STR_KEY(text), false);
	return arena_strdup(&tuner->arena, out.data);
}

/* A UUID that stays the same, so that a later run's filter takes the place of this one. */
static const char *filter_id(struct tuner *tuner, const struct topic *topic)
{
	unsigned long long high =
		hash_bytes(STR_KEY(topic->detail), hash_bytes(STR_KEY(topic->rule), 0));
	unsigned long long low = hash_bytes(STR_KEY(topic->category), high);

	return arena_printf(&tuner->arena, "%08llx-%04llx-4%03llx-8%03llx-%012llx", high >> 32,
			    high >> 16 & 0xffff, high & 0xfff, low >> 52, low & 0xffffffffffff);
}

static void filter_advise(struct tuner *tuner, const struct topic *topic, struct advice *advice)
{
	const char *title = arena_printf(&tuner->arena, "Expected in spite of %s", topic->name);

	advice->kind = ADVICE_FILTER;
	advice->profile = NULL;
	advice->summary = arena_printf(&tuner->arena, "rule %s need not match: %s", topic->name,
				       topic->example);
	advice->yaml =
		arena_printf(&tuner->arena,
			     "title: %s\nid: %s\nlogsource: {product: linux, category: %s}\n"
			     "filter:\n  rules: [%s]\n  selection:\n%s  condition: not selection\n",
			     quoted(tuner, title), filter_id(tuner, topic), topic->category,
			     quoted(tuner, topic->rule), topic->detail);
}

/* The next round number above every risk that people let pass, if that is under all that they did
 * not. */
static bool threshold_advise(struct tuner *tuner, struct topic *topic, struct advice *advice)
{
	const char *name = topic->builtin->id + strlen("risk-");
	int64_t highest = MIN(MAX(topic->highest_against, topic->threshold), INT32_MAX);
	int64_t raised = (highest / THRESHOLD_STEP + 1) * THRESHOLD_STEP;

	if (raised > topic->lowest_upheld)
		return false;
	topic->raised = raised;
	advice->kind = ADVICE_THRESHOLD;
	advice->summary = arena_printf(&tuner->arena,
				       "in profile %s, raise the %s threshold from %lld to %lld",
				       topic->profile, name, (long long)(topic->threshold / 1000),
				       (long long)(raised / 1000));
	advice->yaml = arena_printf(&tuner->arena, "thresholds: {%s: %lld}\n", name,
				    (long long)(raised / 1000));
	return true;
}

static bool topic_advise(struct tuner *tuner, struct topic *topic, struct advice *advice)
{
	const char *list;

	if (builtin_within(topic->builtin, BUILTIN_RISK, THRESHOLD_COUNT))
		return threshold_advise(tuner, topic, advice);
	if (topic->upheld || topic->builtin == &builtin_rules[BUILTIN_REFUSED_BEFORE])
		return false;
	if (!topic->builtin && topic->detail[0] && topic->category) {
		filter_advise(tuner, topic, advice);
	} else if (topic->builtin && topic->detail[0]) {
		list = topic->builtin->id + strlen("allow-");
		advice->kind = ADVICE_ALLOW;
		advice->summary = arena_printf(&tuner->arena, "in profile %s, add %s to allow.%s",
					       topic->profile, quoted(tuner, topic->detail), list);
	} else {
		advice->kind = ADVICE_REVIEW;
		advice->summary = arena_printf(
			&tuner->arena,
			"in profile %s, loosen %s, or give it another action under \"rules\"",
			topic->profile, topic->name);
	}
	return true;
}

size_t tuner_advise(struct tuner *tuner, const struct advice **out)
{
	TABLE_EACH(entry, &tuner->topics) {
		struct topic *topic = entry->value;
		struct advice advice = { .rule = topic->rule,
					 .profile = topic->profile,
					 .findings = topic->against };

		if (!topic->against || !topic_advise(tuner, topic, &advice))
			continue;
		if (!topic->annotated && topic->against < APPROVALS_MIN) {
			tuner->approved_once++;
			continue;
		}
		*ARRAY_PUSH(tuner->advice, tuner->advice_count) = advice;
		topic->advice = tuner->advice_count;
	}
	*out = tuner->advice;
	return tuner->advice_count;
}

size_t tuner_approved_once(const struct tuner *tuner)
{
	return tuner->approved_once;
}

void tuner_collect(struct tuner *tuner, const struct event *event, const struct profile *profile)
{
	struct event call = call_of(event);

	for (size_t i = 0; kind_info[call.kind].is_activity && i < event->finding_count; i++) {
		AUTO(buf_free) struct buf key = { 0 };
		AUTO(buf_free) struct buf what = { 0 };

		if (!event->findings[i].rule)
			continue;
		topic_key(&key, &call, &event->findings[i],
			  profile ? profile->name : PROFILE_DEFAULT);

		const struct topic *topic = table_get(&tuner->topics, key.data, key.len);

		if (!topic || !topic->advice ||
		    (topic->raised && event->risk.value >= topic->raised))
			continue;

		struct advice *advice = &tuner->advice[topic->advice - 1];

		if (advice->passed_count++ >= ADVICE_EXAMPLES_MAX)
			continue;
		event_describe(&what, &call);
		advice->passed[advice->passed_count - 1] =
			arena_printf(&tuner->arena, "%s: %s%s", event->id ? event->id : "a record",
				     buf_str(&what),
				     judgement_of(tuner, event) ? "" : " (nobody judged this one)");
	}
}
