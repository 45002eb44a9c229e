#include "rules/engine/grant.h"

#include <strings.h>

#include "common/base/text.h"
#include "rules/engine/stored.h"

static const char *const scope_names[] = { "action", "dir", "host", "rule", NULL };

static void key_add(struct buf *key, const char *text)
{
	strlist_add(key, text ? text : "");
}

/* Programs truncate a file after opening it, or rename "NAME.RANDOM" onto "NAME". */
static bool is_way_of_writing(const struct event *event)
{
	const char *suffix;

	if (event->kind != KIND_RENAME || !event->file.from || !event->file.path)
		return streq(event->file.change, "truncate");
	suffix = skip_prefix(event->file.from, event->file.path);
	return suffix && suffix[0] == '.' && !strchr(suffix, '/');
}

void action_key(struct buf *key, const struct event *event)
{
	const struct process *process = event->process;

	/* However it is done, to a person it is a write to that file. */
	if (is_way_of_writing(event)) {
		call_key(key, &(struct event){ .kind = KIND_OPEN,
					       .file = { .path = event->file.path,
							 .access = ACCESS_WRITE } });
		return;
	}
	if (event->kind != KIND_EXEC || !process || !process->command) {
		call_key(key, event);
		return;
	}
	/* The wrapper round a command has random names in it, so it would never come again. */
	buf_truncate(key, 0);
	key_add(key, "command");
	key_add(key, process->cwd);
	key_add(key, process->exe);
	key_add(key, process->command);
}

void call_key(struct buf *key, const struct event *event)
{
	const struct process *process = event->process;

	buf_truncate(key, 0);
	key_add(key, kind_names[event->kind]);
	if (event->kind == KIND_EXEC && process) {
		/* "rm -r build" is another action in another folder. */
		key_add(key, process->cwd);
		key_add(key, process->exe ? process->exe : process->invoked);
		key_add(key, process->script);
		buf_add(key, process->argv.data, process->argv.len);
		return;
	}
	key_add(key, access_names[event->file.access]);
	key_add(key, event->file.change);
	key_add(key, event->file.from);
	event_subject(key, event);
	buf_add_char(key, '\0');
}

static const char *host_of(const struct event *event)
{
	if (event->kind == KIND_DNS)
		return event->dns.name;
	if (event->kind != KIND_CONNECT)
		return NULL;
	if (event->net.host)
		return event->net.host;
	if (event->net.ip)
		return event->net.ip;
	return event->net.via ? event->net.via : event->net.path;
}

static int duration_read(const char *text, struct terms *terms, struct error *err)
{
	if (!text)
		terms->duration = terms->scope == SCOPE_ACTION ? 0 : DURATION_NEVER;
	else if (strcasecmp(text, "once") == 0)
		terms->duration = 0;
	else if (strcasecmp(text, "sandbox") == 0)
		terms->duration = DURATION_NEVER;
	else if (duration_parse(text, &terms->duration))
		return error_set(
			err, -EINVAL,
			"cannot approve for \"%s\"; say once, sandbox, or a duration such as 10m",
			text);
	return 0;
}

int terms_parse(const struct event *approval, const struct event *about, struct terms *terms,
		struct error *err)
{
	int scope = approval->scope ? word_index(approval->scope, scope_names) : SCOPE_ACTION;

	if (scope < 0) {
		word_unknown(err, "scope", approval->scope, scope_names);
		return -EINVAL;
	}
	if (scope == SCOPE_DIR && !(about->file.path && about->file.path[0] == '/'))
		return error_set(
			err, -EINVAL,
			"scope \"dir\" needs a request about a file, and this is a%s %s; use \"action\" or \"rule\"",
			strchr("eo", kind_names[about->kind][0]) ? "n" : "",
			kind_names[about->kind]);
	if (scope == SCOPE_HOST && !host_of(about))
		return error_set(
			err, -EINVAL,
			"scope \"host\" needs a request about a connection; use \"action\" or \"rule\"");
	terms->scope = (enum scope)scope;
	return duration_read(approval->duration, terms, err);
}

static bool is_read(const struct event *event)
{
	return event_classes(event) == 1U << CLASS_READ;
}

static void subject_of(struct buf *subject, const struct event *about, enum scope scope)
{
	const char *path = about->file.path;

	if (scope == SCOPE_ACTION)
		action_key(subject, about);
	else if (scope == SCOPE_DIR)
		buf_add(subject, path, (size_t)MAX(strrchr(path, '/') - path, 1));
	else if (scope == SCOPE_HOST)
		buf_add_str(subject, host_of(about));
}

static void grant_free(struct grant *grant)
{
	buf_free(&grant->subject);
	buf_free(&grant->rules);
	buf_free(&grant->request);
	buf_free(&grant->by);
}

static struct grant *grant_new(struct grants *grants)
{
	grants->grants = xresize(grants->grants, grants->count + 1, sizeof(*grants->grants));
	grants->grants[grants->count] = (struct grant){ 0 };
	return &grants->grants[grants->count++];
}

static void grants_prune(struct grants *grants, int64_t now)
{
	size_t kept = 0;

	for (size_t i = 0; i < grants->count; i++) {
		if (grants->grants[i].expires <= now || grants->count - i + kept >= GRANTS_MAX)
			grant_free(&grants->grants[i]);
		else
			grants->grants[kept++] = grants->grants[i];
	}
	grants->count = kept;
}

void grants_add(struct grants *grants, const struct event *about, const char *by, enum scope scope,
		struct strlist rules, int64_t now, int64_t expires)
{
	struct grant *grant;

	grants_prune(grants, now);
	grant = grant_new(grants);
	grant->scope = scope;
	grant->only_reads = scope == SCOPE_DIR && is_read(about);
	grant->expires = expires;
	buf_add_str(&grant->request, about->id ? about->id : "");
	buf_add_str(&grant->by, by);
	subject_of(&grant->subject, about, scope);
	buf_add(&grant->rules, rules.data, rules.len);
}

static bool is_inside(const char *path, const char *folder)
{
	return path && path_is_under(path, folder) && !strstr(path, "/../");
}

/* Takes the first item off a key; "" if there is none. */
static const char *key_take(struct strlist *key)
{
	const char *item = key->data, *end = key->len ? memchr(item, '\0', key->len) : NULL;

	if (!end)
		return "";
	*key = (struct strlist){ end + 1, key->len - (size_t)(end + 1 - item) };
	return item;
}

/* "env -S" splits one argument into several, so a space is as good as an argument's end. */
static bool argv_is_tail(struct strlist whole, struct strlist tail)
{
	size_t start = whole.len - tail.len;

	if (!tail.len || tail.len >= whole.len || (whole.data[start - 1] ?: ' ') != ' ')
		return false;
	for (size_t i = 0; i < tail.len; i++)
		if ((whole.data[start + i] ?: ' ') != (tail.data[i] ?: ' '))
			return false;
	return true;
}

bool action_continues(struct strlist first, struct strlist next)
{
	const char *exec = kind_names[KIND_EXEC], *script;

	if (!streq(key_take(&first), exec) || !streq(key_take(&next), exec) ||
	    !streq(key_take(&first), key_take(&next)))
		return false;
	key_take(&first); /* the programs differ */
	key_take(&next);
	script = key_take(&first);
	return *script && streq(script, key_take(&next)) && argv_is_tail(first, next);
}

static bool grant_reaches(const struct grant *grant, const struct event *event, struct strlist key)
{
	const char *subject = buf_str(&grant->subject), *host = host_of(event);

	switch (grant->scope) {
	case SCOPE_ACTION:
		return (key.len == grant->subject.len && memcmp(key.data, subject, key.len) == 0) ||
		       action_continues(strlist_of(&grant->subject), key);
	case SCOPE_DIR:
		return (!grant->only_reads || is_read(event)) &&
		       is_inside(event->file.path, subject) &&
		       (event->kind != KIND_RENAME || is_inside(event->file.from, subject));
	case SCOPE_HOST:
		return (host && strcasecmp(host, subject) == 0) || streq(event->net.ip, subject);
	default:
		return true;
	}
}

const struct grant *grant_find(const struct grants *grants, const struct event *event,
			       struct strlist key, const char *rule, int64_t now)
{
	for (size_t i = 0; i < grants->count; i++) {
		const struct grant *grant = &grants->grants[i];

		if (now < grant->expires && strlist_has(strlist_of(&grant->rules), rule) &&
		    grant_reaches(grant, event, key))
			return grant;
	}
	return NULL;
}

static void refusal_free(void *value)
{
	struct refusal *refusal = value;

	if (!refusal)
		return;
	free(refusal->rule);
	free(refusal->why);
	free(refusal);
}

void refusal_add(struct grants *grants, struct strlist key, const char *rule, const char *why,
		 int64_t expires)
{
	struct table *refusals = &grants->refusals;
	struct refusal *refusal = xalloc(sizeof(*refusal));

	*refusal = (struct refusal){ xstrdup(rule), xstrdup(why), expires };
	refusal_free(table_remove(refusals, key.data, key.len));
	if (refusals->count >= REFUSALS_MAX)
		refusal_free(
			table_remove(refusals, refusals->oldest->key, refusals->oldest->key_len));
	table_put(refusals, key.data, key.len, refusal);
}

const struct refusal *refusal_find(const struct grants *grants, struct strlist key, int64_t now)
{
	const struct refusal *refusal = table_get(&grants->refusals, key.data, key.len);

	return refusal && now < refusal->expires ? refusal : NULL;
}

void refusals_forget(struct grants *grants)
{
	table_free(&grants->refusals, refusal_free);
	grants->refusals = (struct table){ 0 };
}

void grants_free(struct grants *grants)
{
	for (size_t i = 0; i < grants->count; i++)
		grant_free(&grants->grants[i]);
	free(grants->grants);
	refusals_forget(grants);
}

void grants_save(const struct grants *grants, struct buf *out)
{
	buf_add_varint(out, grants->count);
	for (size_t i = 0; i < grants->count; i++) {
		const struct grant *grant = &grants->grants[i];

		save_int(out, grant->scope);
		save_int(out, grant->only_reads);
		save_int(out, grant->expires);
		save_list(out, strlist_of(&grant->rules));
		buf_add_blob(out, grant->subject.data, grant->subject.len);
		save_str(out, buf_str(&grant->request));
		save_str(out, buf_str(&grant->by));
	}
	buf_add_varint(out, grants->refusals.count);
	TABLE_EACH(entry, &grants->refusals) {
		const struct refusal *refusal = entry->value;

		save_list(out, (struct strlist){ entry->key, entry->key_len });
		save_str(out, refusal->rule);
		save_str(out, refusal->why);
		save_int(out, refusal->expires);
	}
}

static void grant_load(struct grant *grant, struct cursor *in, int version)
{
	struct strlist rules;
	const void *subject;
	size_t len = 0;

	grant->scope = (enum scope)load_int(in, SCOPE_COUNT - 1);
	grant->only_reads = load_int(in, 1);
	grant->expires = load_int(in, INT64_MAX);
	rules = load_list(in);
	buf_add(&grant->rules, rules.data, rules.len);
	subject = cursor_blob(in, &len);
	if (subject)
		buf_add(&grant->subject, subject, len);
	if (version > 1) {
		buf_add_str(&grant->request, load_str(in));
		buf_add_str(&grant->by, load_str(in));
	}
}

void grants_load(struct grants *grants, struct cursor *in, int version)
{
	for (size_t left = load_count(in, GRANTS_MAX); left; left--)
		grant_load(grant_new(grants), in, version);
	for (size_t left = load_count(in, REFUSALS_MAX); left; left--) {
		struct strlist key = load_list(in);
		const char *rule = load_str(in), *why = load_str(in);
		int64_t expires = load_int(in, INT64_MAX);

		if (key.len)
			refusal_add(grants, key, rule, why, expires);
	}
}
