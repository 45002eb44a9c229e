#include "rules/engine/account.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "rules/engine/stored.h"

/* The least that a throttle lasts, unless the half-life is shorter. */
#define THROTTLE_BY_RULE (30 * NS_PER_SEC)
#define THROTTLE_BY_THRESHOLD (5 * NS_PER_SEC)
/* How long a refusal is remembered that nobody gave, or whose cause may soon be gone. */
#define BRIEF_REFUSAL (30 * NS_PER_SEC)

struct account *account_new(void)
{
	struct account *account = xalloc(sizeof(*account));

	account->correlations = sigma_state_new();
	return account;
}

void account_free(void *value)
{
	struct account *account = value;

	if (!account)
		return;
	grants_free(&account->grants);
	requests_free(&account->requests);
	created_free(&account->created);
	agent_free(&account->agent);
	baseline_progress_free(&account->progress);
	free(account->windows);
	sigma_state_free(account->correlations);
	risk_free(&account->risk);
	rulebook_put(account->book);
	arena_free(&account->arena);
	free(account);
}

static struct strlist resolvers_read(struct arena *arena, const char *detail)
{
	AUTO(cJSON_Delete) cJSON *object = NULL;
	AUTO(buf_free) struct buf list = { 0 };
	const cJSON *resolvers, *domains, *item;

	if (!detail || json_parse(detail, strlen(detail), &object, NULL))
		return (struct strlist){ 0 };
	resolvers = json_get(object, "resolvers");
	cJSON_ArrayForEach(item, resolvers)
		if (cJSON_IsString(item))
			strlist_add(&list, item->valuestring);
	domains = json_get(object, "search");
	cJSON_ArrayForEach(item, domains)
		if (cJSON_IsString(item) && list.len)
			strlist_add(&list, arena_printf(arena, ".%s", item->valuestring));
	return strlist_copy(arena, strlist_of(&list));
}

void account_describe(struct account *account, const struct event *start, const char *detail,
		      struct arena *retired)
{
	static const struct sandbox_info nameless;
	struct arena arena = { 0 };
	struct event copy = *start;
	struct strlist resolvers = resolvers_read(&arena, detail);

	copy.payload = NULL;
	if (!copy.sandbox)
		copy.sandbox = &nameless;
	account->start = event_copy(&arena, &copy);
	account->resolvers = resolvers.len ? resolvers : strlist_copy(&arena, account->resolvers);
	arena_free(retired);
	*retired = account->arena;
	account->arena = arena;
}

/* A limit keeps its count if one with the same measure and period was in force before. */
static void windows_fit(struct account *account, const struct profile *profile)
{
	struct limit_window *windows =
		profile->limit_count ? xalloc(profile->limit_count * sizeof(*windows)) : NULL;

	for (size_t i = 0; i < profile->limit_count; i++) {
		const struct limit *limit = &profile->limits[i];

		windows[i] = (struct limit_window){ .measure = limit->measure, .per = limit->per };
		for (size_t old = 0; old < account->window_count; old++) {
			const struct limit_window *window = &account->windows[old];

			if (window->measure != limit->measure || window->per != limit->per)
				continue;
			windows[i] = *window;
			if (old >= i)
				break;
		}
	}
	free(account->windows);
	account->windows = windows;
	account->window_count = profile->limit_count;
}

void account_bind(struct account *account, struct rulebook *book, const struct profile *profile)
{
	book->refs++;
	rulebook_put(account->book);
	account->book = book;
	account->profile = profile;
	account->preset = presets_find(book->presets, account->start->sandbox->agent, NULL);
	windows_fit(account, profile);
	risk_set_half_life(&account->risk, account->now, profile->half_life);
	if (!profile->traits.enforcing)
		account->throttled = false;
}

enum sandbox_state account_state(const struct account *account)
{
	if (account->killed)
		return STATE_KILLED;
	if (account->suspended)
		return STATE_SUSPENDED;
	if (account->requests.open)
		return STATE_PAUSED;
	return account->throttled ? STATE_THROTTLED : STATE_RUNNING;
}

void account_throttle(struct account *account, int64_t level, bool by_threshold)
{
	int64_t least = by_threshold ? THROTTLE_BY_THRESHOLD : THROTTLE_BY_RULE;
	int64_t until = time_after(account->now, MIN(least, account->profile->half_life));

	if (!account->throttled) {
		account->throttle_until = 0;
		account->throttle_level = INT64_MAX;
	}
	account->throttled = true;
	account->throttle_until = MAX(account->throttle_until, until);
	if (level)
		account->throttle_level = MIN(account->throttle_level, level);
}

/* After a person lowered the risk, a throttle that went by it need not wait out its least time. */
static void throttle_review(struct account *account)
{
	if (account->throttle_level != INT64_MAX &&
	    risk_at(&account->risk, account->now) < account->throttle_level)
		account->throttled = false;
}

void account_suspend(struct account *account, int64_t threshold)
{
	if (account->suspended)
		return;
	account->suspended = true;
	account->suspended_at = account->now;
	account->suspended_over = threshold;
}

void account_resume(struct account *account)
{
	const int64_t *thresholds = account->profile->thresholds;
	int64_t threshold = account->throttled ? thresholds[THRESHOLD_THROTTLE] : 0;

	if (account->suspended)
		threshold = account->suspended_over ? account->suspended_over :
						      thresholds[THRESHOLD_SUSPEND];
	if (threshold)
		risk_lower(&account->risk, account->now, threshold / 2);
	account->suspended = account->throttled = false;
}

void account_kill(struct account *account)
{
	struct requests *requests = &account->requests;

	account->killed = true;
	/* Closing one may free an answered one, so each search starts afresh. */
	while (requests->open) {
		struct request *request = requests->oldest;

		while (request->answer != ANSWER_OPEN)
			request = request->next;
		request_close(requests, request, ANSWER_VOID, account->now, NULL, NULL);
	}
}

static bool finding_asks(const struct finding *finding)
{
	return finding->shadow != FLAG_TRUE && finding->action == ACTION_PAUSE;
}

/* The threshold whose crossing the finding reports, or 0. */
static int64_t finding_threshold(const struct account *account, const struct finding *finding)
{
	for (enum threshold i = 0; i < THRESHOLD_COUNT; i++)
		if (streq(finding->rule, builtin_rules[BUILTIN_RISK + i].id))
			return account->profile->thresholds[i];
	return 0;
}

/* Why a request was opened. */
struct cause {
	const struct finding *rule; /* the first that asks and is no threshold */
	const struct finding *crossing;
	int64_t threshold;
};

static struct cause request_cause(const struct account *account, const struct request *request)
{
	const struct event *event = request->view.event;
	struct cause cause = { 0 };

	for (size_t i = event->finding_count; i-- > 0;) {
		const struct finding *finding = &event->findings[i];
		int64_t threshold = finding_threshold(account, finding);

		if (finding_asks(finding) && threshold) {
			cause.crossing = finding;
			cause.threshold = threshold;
		} else if (finding_asks(finding)) {
			cause.rule = finding;
		}
	}
	return cause;
}

/* Scope "rule" takes only the rules that asked; where only a threshold did, those behind it. */
static void grant_make(struct account *account, const struct request *request, struct terms terms,
		       struct cause cause)
{
	const struct event *event = request->view.event;
	AUTO(buf_free) struct buf rules = { 0 };

	for (size_t i = 0; i < event->finding_count; i++) {
		const struct finding *finding = &event->findings[i];

		if (finding->shadow == FLAG_TRUE || finding->action > ACTION_PAUSE)
			continue;
		if (terms.scope != SCOPE_RULE || !cause.rule || finding_asks(finding))
			strlist_add(&rules, finding->rule);
	}
	grants_add(&account->grants, event, request->by, terms.scope, strlist_of(&rules),
		   account->now, time_after(account->now, terms.duration));
}

static void limits_excuse(struct account *account, const struct request *request)
{
	for (size_t i = 0; i < account->window_count; i++) {
		const struct limit *limit = &account->profile->limits[i];
		const struct finding *finding =
			request_finding(request, builtin_rules[BUILTIN_LIMIT + limit->measure].id);

		if (finding && finding_asks(finding) && limit->action <= ACTION_DENY)
			limit_excuse(&account->windows[i]);
	}
}

void account_approve(struct account *account, struct request *request, struct terms terms)
{
	const struct event *event = request->view.event;
	struct cause cause = request_cause(account, request);
	AUTO(buf_free) struct buf by = { 0 };

	STRLIST_EACH(approver, request->view.approvers)
		buf_printf(&by, "%s%s", by.len ? " and " : "", approver);
	request_close(&account->requests, request, ANSWER_APPROVED, account->now, by.data, NULL);
	for (size_t i = 0; cause.rule && i < event->finding_count; i++)
		if (event->findings[i].action <= ACTION_PAUSE)
			risk_take_back(&account->risk, account->now, event->findings[i].rule,
				       request->added[i], request->opened);
	if (cause.threshold)
		risk_lower(&account->risk, account->now, cause.threshold / 2);
	throttle_review(account);
	limits_excuse(account, request);
	if (terms.duration)
		grant_make(account, request, terms, cause);
	if (!request->holds_call)
		return;
	created_follow(&account->created, event);
	sigma_state_follow(account->correlations, event);
}

void account_refuse(struct account *account, struct request *request, enum answer answer,
		    const char *by, const char *why)
{
	struct cause cause = request_cause(account, request);
	const struct finding *asker = cause.rule ? cause.rule : cause.crossing;
	const struct sigma_rule *builtin = asker ? builtin_find(asker->rule) : NULL;
	bool brief = answer == ANSWER_TIMED_OUT || (builtin && builtin->index >= BUILTIN_LIMIT) ||
		     builtin == &builtin_rules[BUILTIN_IDENTITY_EXPIRED];

	request_close(&account->requests, request, answer, account->now, by, why);
	if (!request->holds_call)
		account_suspend(account, cause.threshold);
	else if (asker)
		refusal_add(&account->grants, request->key, asker->rule, why,
			    brief ? time_after(account->now, BRIEF_REFUSAL) : INT64_MAX);
}

static void timer_offer(int64_t *next, int64_t time, struct event *due, enum kind kind, enum op op)
{
	if (time >= *next)
		return;
	*next = time;
	due->kind = kind;
	due->op = op;
}

int64_t account_next_timer(const struct account *account, struct event *due)
{
	const struct request *request = request_next_to_expire(&account->requests);
	int64_t next = INT64_MAX;

	if (account->killed)
		return 0;
	if (request)
		timer_offer(&next, request->view.expires, due, KIND_APPROVAL, OP_TIMEOUT);
	if (account->suspended)
		timer_offer(&next,
			    time_after(account->suspended_at, account->profile->suspend_timeout),
			    due, KIND_SANDBOX, OP_TIMEOUT);
	if (account->throttled)
		timer_offer(&next,
			    risk_time_under(&account->risk,
					    MAX(account->throttle_until, account->risk.anchor),
					    account->throttle_level),
			    due, KIND_SANDBOX, OP_RECOVER);
	if (next == INT64_MAX)
		return 0;
	due->request = request && due->kind == KIND_APPROVAL ? request->view.event->id : NULL;
	return next;
}

void account_save(const struct account *account, struct buf *out)
{
	event_pack(out, account->start);
	save_list(out, account->resolvers);
	save_int(out, account->declared);
	save_int(out, account->now);
	save_int(out, account->crossed);
	save_int(out, account->throttled);
	save_int(out, account->throttle_until);
	save_int(out, account->throttle_level);
	save_int(out, account->suspended);
	save_int(out, account->suspended_at);
	save_int(out, account->suspended_over);
	save_int(out, account->killed);
	risk_save(&account->risk, out);
	buf_add_varint(out, account->window_count);
	for (size_t i = 0; i < account->window_count; i++)
		limit_window_save(&account->windows[i], out);
	created_save(&account->created, out);
	requests_save(&account->requests, out);
	grants_save(&account->grants, out);
	sigma_state_save(account->correlations, out);
	agent_save(&account->agent, out);
	baseline_progress_save(&account->progress, out);
	votes_save(&account->requests, out);
}

static void description_load(struct account *account, struct cursor *in)
{
	AUTO(arena_free) struct arena scratch = { 0 };
	AUTO(arena_free) struct arena retired = { 0 };
	struct event start = { 0 };

	if (event_unpack(&scratch, in, &start)) {
		in->bad = true;
		return;
	}
	account_describe(account, &start, NULL, &retired);
	account->resolvers = strlist_copy(&account->arena, load_list(in));
	account->declared = load_int(in, 1);
}

int account_load(struct account *account, struct cursor *in, int version, struct error *err)
{
	struct sigma_state *correlations;
	int ret;

	description_load(account, in);
	account->now = load_int(in, INT64_MAX);
	account->crossed = (unsigned int)load_int(in, (1 << THRESHOLD_COUNT) - 1);
	account->throttled = load_int(in, 1);
	account->throttle_until = load_int(in, INT64_MAX);
	account->throttle_level = load_int(in, INT64_MAX);
	account->suspended = load_int(in, 1);
	account->suspended_at = load_int(in, INT64_MAX);
	account->suspended_over = load_int(in, INT64_MAX);
	account->killed = load_int(in, 1);
	risk_load(&account->risk, in, version);
	account->window_count = load_count(in, LIMITS_MAX);
	account->windows = xalloc(account->window_count * sizeof(*account->windows) + 1);
	for (size_t i = 0; i < account->window_count; i++)
		limit_window_load(&account->windows[i], in);
	created_load(&account->created, in, version);
	requests_load(&account->requests, in);
	grants_load(&account->grants, in, version);
	if (in->bad)
		return error_set(err, -EBADMSG, "a sandbox's state is damaged");
	ret = sigma_state_load(in, &correlations, err);
	if (ret)
		return ret;
	sigma_state_free(account->correlations);
	account->correlations = correlations;
	if (version > 1) {
		agent_load(&account->agent, in);
		baseline_progress_load(&account->progress, in);
		votes_load(&account->requests, in);
	}
	return in->bad ? error_set(err, -EBADMSG, "a sandbox's state is damaged") : 0;
}
