#include "rules/engine/engine.h"

#include "common/base/text.h"
#include "rules/engine/state.h"

int engine_rulebook(struct engine *engine, struct policy *collector, struct policy *start,
		    struct policy *set, struct rulebook **out, struct error *err)
{
	struct policy *layers[LAYER_COUNT] = {
		[LAYER_COLLECTOR] = collector,
		[LAYER_START] = start,
		[LAYER_SET] = set,
		[LAYER_OVERLAY] = collector ? engine->overlay : NULL,
	};

	return rulebook_get(&engine->cache, layers, out, err);
}

struct engine *engine_new(void)
{
	struct engine *engine = xalloc(sizeof(*engine));

	if (engine_rulebook(engine, NULL, NULL, NULL, &engine->book, NULL))
		abort(); /* nothing cannot fail to compile */
	return engine;
}

static void retired_free(struct engine *engine)
{
	account_free(MOVE(engine->ended));
	arena_free(&engine->retired);
}

void engine_free(struct engine *engine)
{
	if (!engine)
		return;
	retired_free(engine);
	table_free(&engine->accounts, account_free);
	rulebook_put(engine->book);
	policy_put(engine->overlay);
	free(engine->overlay_profile);
	rulebook_cache_free(&engine->cache);
	scratch_free(&engine->scratch);
	free(engine);
}

int engine_overlay(struct engine *engine, const char *policy, const char *profile,
		   struct error *err)
{
	int ret =
		policy ? policy_get(&engine->cache, policy, strlen(policy), &engine->overlay, err) :
			 0;

	if (!ret)
		engine->overlay_profile = xstrdup(profile);
	return ret;
}

bool engine_has_policy(const struct engine *engine)
{
	return engine->book->layers[LAYER_COLLECTOR];
}

static void trouble_note(struct engine *engine, int code, const struct error *err)
{
	if (engine->trouble == -EINVAL)
		return;
	engine->trouble = code;
	engine->trouble_text = *err;
}

int engine_take_trouble(struct engine *engine, struct error *err)
{
	int trouble = engine->trouble;

	if (trouble && err)
		*err = engine->trouble_text;
	engine->trouble = 0;
	return trouble;
}

/* Written events may name their sandbox in any way, or not at all. */
static const char *sandbox_key(const struct sandbox_info *sandbox)
{
	if (sandbox && sandbox->id)
		return sandbox->id;
	return sandbox && sandbox->name ? sandbox->name : "";
}

static struct account *account_by_id(const struct engine *engine, const char *id)
{
	return id ? table_get(&engine->accounts, STR_KEY(id)) : NULL;
}

static struct account *account_of(const struct engine *engine, const struct event *event)
{
	return account_by_id(engine, sandbox_key(event->sandbox));
}

static const char *profile_wanted(const struct engine *engine, const struct sandbox_info *sandbox)
{
	if (engine->overlay_profile)
		return engine->overlay_profile;
	return sandbox && sandbox->profile ? sandbox->profile : PROFILE_DEFAULT;
}

void engine_bind(struct engine *engine, struct account *account, struct rulebook *book)
{
	const char *name = profile_wanted(engine, account->start->sandbox);
	struct error err;
	const struct profile *profile = rulebook_profile(book, name, &err);

	if (!profile)
		trouble_note(engine, engine->overlay_profile ? -EINVAL : -ENOENT, &err);
	else if (engine->overlay_profile && rulebook_check_names(book, profile, &err))
		trouble_note(engine, -EINVAL, &err);
	account->profile_name = name;
	account_bind(account, book,
		     profile ? profile : rulebook_profile(book, PROFILE_DEFAULT, NULL));
	engine->timer_known = false;
}

/* The book with the record's payload, if it has one, in that layer. */
static int book_for_record(struct engine *engine, struct rulebook *book, const struct event *event,
			   struct rulebook **out, struct error *err)
{
	AUTO(policy_put) struct policy *policy = NULL;
	struct policy *layers[LAYER_COUNT];
	enum layer layer = event->op == OP_SET ? LAYER_SET : LAYER_START;
	int ret;

	memcpy(layers, book->layers, sizeof(layers));
	if (event->payload && event->payload[0]) {
		ret = policy_get(&engine->cache, STR_KEY(event->payload), &policy, err);
		if (ret)
			return ret;
		layers[event->kind == KIND_CONFIG ? LAYER_COLLECTOR : layer] = policy;
	}
	return engine_rulebook(engine, layers[LAYER_COLLECTOR], layers[LAYER_START],
			       layers[LAYER_SET], out, err);
}

/* The account's own policies over the collector's new one, if it can live under that. */
static int book_after_reload(struct engine *engine, const struct account *account,
			     const struct rulebook *base, struct rulebook **out, struct error *err)
{
	struct policy *const *own = account->book->layers;
	AUTO(rulebook_put) struct rulebook *book = NULL;
	int ret = engine_rulebook(engine, base->layers[LAYER_COLLECTOR], own[LAYER_START],
				  own[LAYER_SET], &book, err);

	if (ret)
		return ret;
	if (streq(account->profile->name, account->profile_name) &&
	    !rulebook_profile(book, account->profile_name, NULL))
		return error_set(
			err, -EINVAL,
			"its profile \"%s\" would be gone; keep it, or set another one first",
			account->profile_name);
	*out = MOVE(book);
	return 0;
}

static const char *account_name(const struct account *account)
{
	const struct sandbox_info *sandbox = account->start->sandbox;

	return sandbox->name ? sandbox->name : sandbox_key(sandbox);
}

static int config_check(struct engine *engine, const struct event *event, struct error *err)
{
	AUTO(rulebook_put) struct rulebook *base = NULL;
	AUTO(free)
	struct rulebook **books = xalloc((engine->accounts.count + 1) * sizeof(struct rulebook *));
	size_t count = 0;
	int ret = book_for_record(engine, engine->book, event, &base, err);

	/* Each book is kept until the end, so that sandboxes with one policy compile it once. */
	TABLE_EACH(entry, &engine->accounts) {
		if (ret || event->op != OP_RELOAD)
			break;
		ret = book_after_reload(engine, entry->value, base, &books[count++], err);
		if (ret)
			error_prefix(err, ret, "sandbox %s", account_name(entry->value));
	}
	while (count)
		rulebook_put(books[--count]);
	return ret;
}

/* A sandbox that cannot live under the new policy keeps the one that it has. */
static void config_apply(struct engine *engine, const struct event *event)
{
	struct rulebook *base;
	struct error err;

	if (book_for_record(engine, engine->book, event, &base, &err)) {
		trouble_note(engine, -EINVAL, &err);
		return;
	}
	rulebook_put(engine->book);
	engine->book = base;
	TABLE_EACH(entry, &engine->accounts) {
		AUTO(rulebook_put) struct rulebook *book = NULL;
		struct account *account = entry->value;

		if (!book_after_reload(engine, account, base, &book, NULL) && book != account->book)
			engine_bind(engine, account, book);
	}
}

static int profile_check(struct engine *engine, const struct account *account,
			 const struct event *event, struct profile_traits *traits,
			 struct error *err)
{
	AUTO(rulebook_put) struct rulebook *book = NULL;
	const struct profile *profile;
	int ret =
		book_for_record(engine, account ? account->book : engine->book, event, &book, err);

	if (ret)
		return ret;
	profile = rulebook_profile(book, profile_wanted(engine, event->sandbox), err);
	if (!profile)
		return -EINVAL;
	if (event->sandbox && event->sandbox->agent &&
	    !presets_find(book->presets, event->sandbox->agent, err))
		return -EINVAL;
	ret = rulebook_check_names(book, profile, err);
	if (!ret && traits)
		*traits = profile->traits;
	return ret;
}

static int sandbox_check(struct engine *engine, const struct event *event,
			 struct profile_traits *traits, struct error *err)
{
	const struct account *account = account_of(engine, event);

	if (event->op == OP_START)
		return profile_check(engine, account, event, traits, err);
	if (!account)
		return error_set(err, -ENOENT, "no sandbox \"%s\"; \"cgwarden ps\" lists them",
				 sandbox_key(event->sandbox));
	if (event->op == OP_SET)
		return profile_check(engine, account, event, traits, err);
	if (account->killed && (event->op == OP_SUSPEND || event->op == OP_RESUME))
		return error_set(err, -EALREADY, "sandbox %s has been killed",
				 account_name(account));
	if (event->op == OP_RESUME && account_state(account) == STATE_PAUSED)
		return error_set(
			err, -EBUSY,
			"sandbox %s waits for an answer; see \"cgwarden pending\", then approve or deny",
			account_name(account));
	return 0;
}

static struct request *request_named(const struct engine *engine, const struct event *event,
				     struct account **account)
{
	if (event->sandbox) {
		*account = account_of(engine, event);
		return *account ? request_find(&(*account)->requests, event->request) : NULL;
	}
	TABLE_EACH(entry, &engine->accounts) {
		struct account *other = entry->value;
		struct request *request = request_find(&other->requests, event->request);

		if (request) {
			*account = other;
			return request;
		}
	}
	return NULL;
}

static int answer_check(struct engine *engine, struct event *event, struct error *err)
{
	static const char *const outcomes[ANSWER_COUNT] = {
		[ANSWER_APPROVED] = "was already approved",
		[ANSWER_REFUSED] = "was already denied",
		[ANSWER_TIMED_OUT] = "has timed out",
		[ANSWER_VOID] = "ended when its sandbox was killed",
	};
	struct account *account;
	const struct request *request = request_named(engine, event, &account);
	int ret = 0;

	if (!request)
		return error_set(err, -ENOENT,
				 "no open request \"%s\"; \"cgwarden pending\" lists them",
				 event->request ? event->request : "");
	if (request->answer != ANSWER_OPEN && event->op != OP_PROCEED)
		return error_set(err, -EALREADY, "request %s %s%s%s", event->request,
				 outcomes[request->answer], request->by[0] ? " by " : "",
				 request->by);
	if (event->op == OP_APPROVE)
		ret = vote_check(request, event, scratch_turn(&engine->scratch), err);
	if (ret)
		return ret;
	if (request->view.event->id)
		event->request = request->view.event->id;
	if (!event->sandbox)
		event->sandbox = account->start->sandbox;
	return 0;
}

static bool is_answer(const struct event *event)
{
	return event->kind == KIND_APPROVAL && (op_info[event->op].answers || event->op == OP_VOTE);
}

static bool is_command(const struct event *event)
{
	return event->kind == KIND_SANDBOX && op_info[event->op].commands;
}

int engine_check(struct engine *engine, struct event *event, struct profile_traits *traits,
		 struct error *err)
{
	if (event->kind == KIND_CONFIG)
		return config_check(engine, event, err);
	if (is_command(event))
		return sandbox_check(engine, event, traits, err);
	return is_answer(event) ? answer_check(engine, event, err) : 0;
}

static struct account *account_open(struct engine *engine, const struct event *event)
{
	struct account *account = account_new();

	table_put(&engine->accounts, STR_KEY(sandbox_key(event->sandbox)), account);
	account->now = MAX(event->time, 0);
	return account;
}

/* For a start or a set record, and for a call of a sandbox that had neither. */
static void account_redescribe(struct engine *engine, struct account *account,
			       const struct event *event)
{
	AUTO(rulebook_put) struct rulebook *book = NULL;
	struct rulebook *current = account->book ? account->book : engine->book;
	struct event start = { .kind = KIND_SANDBOX, .op = OP_START, .time = event->time };
	bool command = event->kind == KIND_SANDBOX;
	struct error err;

	if (command && event->op == OP_START)
		start = *event;
	else if (account->start)
		start = *account->start;
	start.sandbox = event->sandbox;
	if (event->gates.len)
		start.gates = event->gates;
	if (command && book_for_record(engine, current, event, &book, &err))
		trouble_note(engine, -EINVAL, &err);
	if (account->start &&
	    ((book && book != current) ||
	     !streq(account->profile_name, profile_wanted(engine, event->sandbox))))
		refusals_forget(&account->grants);
	account->declared |= command && event->sandbox && event->sandbox->profile;
	/* The start keeps its own detail: the next collector finds the sandbox's cgroup by it. */
	account_describe(account, &start, command ? event->detail : NULL, &engine->retired);
	engine_bind(engine, account, book ? book : current);
	engine->last_stamp = 0;
}

static struct account *account_for_call(struct engine *engine, const struct event *event)
{
	const struct sandbox_info *sandbox = event->sandbox;
	struct account *account;

	if (sandbox && sandbox->stamp && sandbox->stamp == engine->last_stamp)
		return engine->last_account;
	account = account_of(engine, event);
	if (!account)
		account = account_open(engine, event);
	if (!account->start ||
	    (!account->declared && sandbox &&
	     ((sandbox->profile && !streq(sandbox->profile, account->start->sandbox->profile)) ||
	      (sandbox->agent && !streq(sandbox->agent, account->start->sandbox->agent)))))
		account_redescribe(engine, account, event);
	engine->last_stamp = sandbox ? sandbox->stamp : 0;
	engine->last_account = account;
	return account;
}

/* "CAUSE; VERB by WHO: REASON", of which only the verb must be there. */
static const char *why_compose(struct engine *engine, const char *cause, const char *verb,
			       const struct event *event)
{
	struct buf *line = &engine->scratch.text;

	buf_truncate(line, 0);
	if (cause) {
		size_t len = strlen(cause);

		buf_add(line, cause, len - (len && cause[len - 1] == '.'));
		buf_add_str(line, "; ");
	}
	buf_add_str(line, verb);
	if (event->by && event->op != OP_TIMEOUT) {
		buf_add_str(line, " by ");
		text_add_visible(line, STR_KEY(event->by));
	}
	if (event->reason && event->reason[0]) {
		buf_add_str(line, ": ");
		text_add_visible(line, STR_KEY(event->reason));
	}
	return arena_strdup(scratch_turn(&engine->scratch), line->data);
}

static const char *command_apply(struct engine *engine, struct account *account,
				 const struct event *event)
{
	switch (event->op) {
	case OP_SUSPEND:
		account_suspend(account, 0);
		return why_compose(engine, NULL, "suspended", event);
	case OP_RESUME:
		account_resume(account);
		return why_compose(engine, NULL, "resumed", event);
	case OP_KILL:
		account_kill(account);
		return why_compose(engine, NULL, "killed", event);
	case OP_TIMEOUT:
		if (!account->suspended)
			return NULL;
		account_kill(account);
		return "killed, since nobody resumed it before suspend_timeout";
	case OP_RECOVER:
		account->throttled = false;
		return "its risk has decayed";
	case OP_END:
		engine->ended =
			table_remove(&engine->accounts, STR_KEY(sandbox_key(event->sandbox)));
		engine->last_stamp = 0;
		return NULL;
	default:
		account_redescribe(engine, account, event);
		return NULL;
	}
}

static const char *answer_apply(struct engine *engine, struct account *account,
				struct request *request, const struct event *event)
{
	bool timeout = event->op == OP_TIMEOUT;
	struct terms terms;
	const char *why;

	if (event->op == OP_PROCEED)
		request->completed |= request->answer != ANSWER_OPEN;
	if (event->op == OP_PROCEED || request->answer != ANSWER_OPEN)
		return NULL;
	/* Under another profile, as in a replay, a vote may be enough and an approval not. */
	if (event->op == OP_APPROVE || event->op == OP_VOTE) {
		if (terms_parse(event, request->view.event, &terms, NULL) ||
		    !vote_count(request, event, &terms))
			return NULL;
		account_approve(account, request, terms);
		return why_compose(engine, NULL, "approved", event);
	}
	why = why_compose(engine, request->why, timeout ? "nobody answered in time" : "denied",
			  event);
	account_refuse(account, request, timeout ? ANSWER_TIMED_OUT : ANSWER_REFUSED,
		       timeout ? NULL : event->by, why);
	return why;
}

static void account_tick(struct account *account, const struct event *event)
{
	account->now = MAX(account->now, event->time);
}

static struct account *call_apply(struct engine *engine, struct event *event,
				  struct decision *decision)
{
	struct account *account = event->kind == KIND_RESULT ? account_of(engine, event) :
							       account_for_call(engine, event);
	struct request *request;

	if (!account)
		return NULL;
	account_tick(account, event);
	if (event->kind == KIND_EXIT && event->process)
		requests_note_exit(&account->requests, event->process);
	if (event->kind == KIND_RESULT && (request = request_find(&account->requests, event->ref)))
		request->completed |= request->answer != ANSWER_OPEN;
	score_event(account, &engine->scratch, event, decision);
	if (event->finding_count && account_state(account) != STATE_RUNNING)
		engine->timer_known = false;
	return account;
}

static struct account *control_apply(struct engine *engine, const struct event *event,
				     struct decision *decision)
{
	struct account *account = NULL;
	struct request *request = NULL;

	if (is_answer(event))
		request = request_named(engine, event, &account);
	else if (!(account = account_of(engine, event)) && event->op == OP_START)
		account = account_open(engine, event);
	if (!account)
		return NULL;
	account_tick(account, event);
	if (request)
		decision->why = answer_apply(engine, account, request, event);
	else if (is_command(event))
		decision->why = command_apply(engine, account, event);
	engine->timer_known = false;
	return account;
}

void engine_decide(struct engine *engine, struct event *event, struct decision *decision)
{
	bool call = kind_info[event->kind].is_scored;
	bool control = !call && (is_answer(event) || is_command(event));
	struct account *account = NULL;

	*decision = (struct decision){ .verdict = VERDICT_ALLOW };
	event->findings = NULL;
	event->finding_count = 0;
	event->risk = (struct opt){ 0 };
	event->action = ACTION_NONE;
	event->enforced = event->snapshot = FLAG_UNSET;
	event->grant.request = event->grant.by = NULL;
	if ((call || control) && (engine->ended || engine->retired.head))
		retired_free(engine);
	if (call)
		account = call_apply(engine, event, decision);
	else if (control)
		account = control_apply(engine, event, decision);
	else if (event->kind == KIND_CONFIG && event->payload)
		config_apply(engine, event);
	else if (event->sandbox)
		account = account_of(engine, event);
	if (!account)
		return;
	if (!call)
		event->risk = OPT(risk_at(&account->risk, MAX(account->now, event->time)));
	decision->state = account_state(account);
}

bool engine_recall(struct engine *engine, struct event *event, struct decision *decision)
{
	const struct sandbox_info *sandbox = event->sandbox;
	bool cached = sandbox && sandbox->stamp && sandbox->stamp == engine->last_stamp;
	const struct account *account = cached ? engine->last_account : account_of(engine, event);
	const struct request *request = account ? request_of_call(&account->requests, event) : NULL;
	const struct process *held;

	if (!request)
		return false;
	held = request->view.event->process;
	if (held && held->command && event->process && !event->process->command)
		event->process =
			agent_call_show(&engine->scratch.agent, event->process, held->command);
	*decision = (struct decision){
		.verdict = request->answer == ANSWER_OPEN     ? VERDICT_HOLD :
			   request->answer == ANSWER_APPROVED ? VERDICT_ALLOW :
								VERDICT_DENY,
		.state = account_state(account),
		.request = &request->view,
		.why = request->answer == ANSWER_APPROVED ? NULL : request->why,
	};
	return true;
}

static void timer_find(struct engine *engine)
{
	engine->timer = 0;
	TABLE_EACH(entry, &engine->accounts) {
		struct event due;
		int64_t time = account_next_timer(entry->value, &due);

		if (time && (!engine->timer || time < engine->timer)) {
			engine->timer = time;
			engine->timer_account = entry->value;
		}
	}
	engine->timer_known = true;
}

int64_t engine_next_timer(struct engine *engine, int64_t now, struct event *due)
{
	if (!engine->timer_known)
		timer_find(engine);
	if (engine->timer && engine->timer <= now && due) {
		*due = (struct event){ .time = now,
				       .sandbox = engine->timer_account->start->sandbox };
		account_next_timer(engine->timer_account, due);
	}
	return engine->timer;
}

bool engine_sandbox(struct engine *engine, const char *id, int64_t now, struct sandbox_view *view)
{
	const struct account *account = account_by_id(engine, id);

	if (!account)
		return false;
	*view = (struct sandbox_view){
		.start = account->start,
		.traits = account->profile->traits,
		.state = account_state(account),
		.risk = risk_at(&account->risk, MAX(now, account->now)),
	};
	return true;
}

void engine_list_sandboxes(const struct engine *engine, struct buf *ids)
{
	TABLE_EACH(entry, &engine->accounts)
		strlist_add(ids, entry->key);
}

const struct request_view *engine_request(const struct engine *engine, const char *sandbox_id,
					  size_t index)
{
	const struct account *account = account_by_id(engine, sandbox_id);

	for (const struct request *request = account ? account->requests.oldest : NULL; request;
	     request = request->next)
		if (request->answer == ANSWER_OPEN && index-- == 0)
			return &request->view;
	return NULL;
}

bool engine_holds_call(const struct engine *engine, const char *sandbox_id)
{
	const struct account *account = account_by_id(engine, sandbox_id);

	for (const struct request *request = account ? account->requests.oldest : NULL; request;
	     request = request->next)
		if (request->holds_call && !request->completed && !request->caller_gone)
			return true;
	return false;
}

struct strlist engine_resolvers(const struct engine *engine, const char *sandbox_id)
{
	const struct account *account = account_by_id(engine, sandbox_id);

	return account ? account->resolvers : (struct strlist){ 0 };
}

const struct profile *engine_profile(const struct engine *engine, const char *sandbox_id)
{
	const struct account *account = account_by_id(engine, sandbox_id);

	return account ? account->profile : NULL;
}

const struct preset *engine_preset(const struct engine *engine, const char *sandbox_id)
{
	const struct account *account = account_by_id(engine, sandbox_id);

	return account ? account->preset : NULL;
}

const struct tools *engine_tools(const struct engine *engine, const char *sandbox_id)
{
	const struct account *account = account_by_id(engine, sandbox_id);

	return account ? sigma_tools(account->book->set) : NULL;
}

const char *engine_describe_policy(const struct engine *engine)
{
	return rulebook_description(engine->book);
}

const struct account *engine_account(const struct engine *engine, const char *sandbox_id)
{
	return account_by_id(engine, sandbox_id);
}
