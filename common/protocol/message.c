#include "common/protocol/message.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/record/classes.h"
#include "common/record/field.h"

#define ANYONE (SENDER_MEMBER | SENDER_SERVICE | SENDER_ROOT)
#define OWNERS (SENDER_MEMBER | SENDER_ROOT)

/* clang-format off */
const struct message_info message_info[MESSAGE_COUNT] = {
	[MESSAGE_STATUS]    = { "status",    ANYONE },
	[MESSAGE_PS]        = { "ps",        ANYONE },
	[MESSAGE_PENDING]   = { "pending",   ANYONE, SANDBOX_OPTIONAL },
	[MESSAGE_APPROVE]   = { "approve",   ANYONE, .loosens = true },
	[MESSAGE_DENY]      = { "deny",      ANYONE },
	[MESSAGE_SUSPEND]   = { "suspend",   ANYONE, SANDBOX_REQUIRED },
	[MESSAGE_RESUME]    = { "resume",    ANYONE, SANDBOX_REQUIRED, .loosens = true },
	[MESSAGE_KILL]      = { "kill",      ANYONE, SANDBOX_REQUIRED },
	[MESSAGE_SET]       = { "set",       OWNERS, SANDBOX_REQUIRED, .loosens = true },
	[MESSAGE_ANNOTATE]  = { "annotate",  SENDER_SERVICE | SENDER_ROOT },
	[MESSAGE_RELOAD]    = { "reload",    SENDER_ROOT },
	[MESSAGE_POLICY]    = { "policy",    SENDER_SERVICE | SENDER_ROOT },
	[MESSAGE_SYNC]      = { "sync",      ANYONE },
	[MESSAGE_SNAPSHOTS] = { "snapshots", ANYONE, SANDBOX_MAY_HAVE_ENDED, .descriptors = 1, .is_snapshot_job = true },
	[MESSAGE_SNAPSHOT]  = { "snapshot",  ANYONE, SANDBOX_MAY_HAVE_ENDED, .descriptors = 1, .is_snapshot_job = true },
	[MESSAGE_DIFF]      = { "diff",      ANYONE, SANDBOX_MAY_HAVE_ENDED, .descriptors = 1, .is_snapshot_job = true },
	[MESSAGE_UNDO]      = { "undo",      ANYONE, SANDBOX_MAY_HAVE_ENDED, .descriptors = 1, .is_snapshot_job = true },
	[MESSAGE_RECORDS]   = { "records",   SENDER_MEMBER, .descriptors = 1 },
	[MESSAGE_WATCH]     = { "watch",     SENDER_ROOT },
	[MESSAGE_UNWATCH]   = { "unwatch",   SENDER_ROOT, SANDBOX_REQUIRED, .loosens = true },
	[MESSAGE_CREATE]    = { "create",    OWNERS },
	[MESSAGE_CONTAINER] = { "container", SENDER_ROOT },
	[MESSAGE_LISTENER]  = { "listener",  OWNERS, SANDBOX_OPTIONAL, .descriptors = 1 },
	[MESSAGE_ATTACH]    = { "attach",    OWNERS, SANDBOX_REQUIRED },
	[MESSAGE_FINISH]    = { "finish",    OWNERS, SANDBOX_MAY_HAVE_ENDED },
	[MESSAGE_KEEP]      = { "keep",      SENDER_ROOT, SANDBOX_MAY_HAVE_ENDED, .descriptors = 2 },
	[MESSAGE_ASK]       = { NULL,        SENDER_ROOT },
};

const char *const notice_names[] = { "request", "answered", "refused", "state", "say", "end", "vote", NULL };

enum member_type { TEXT, NUMBER, BOOLEAN, CLASSES, PAIRS, PATHS };

#define AT(member) offsetof(struct message, member)
/* The rows of one object within the message stand together. */
static const struct member {
	const char *object, *key;
	enum member_type type;
	size_t offset;
} members[] = {
	{ NULL,        "sandbox",     TEXT,    AT(sandbox) },
	{ NULL,        "id",          TEXT,    AT(id) },
	{ NULL,        "scope",       TEXT,    AT(scope) },
	{ NULL,        "for",         TEXT,    AT(duration) },
	{ NULL,        "reason",      TEXT,    AT(reason) },
	{ NULL,        "by",          TEXT,    AT(by) },
	{ NULL,        "cgroup",      TEXT,    AT(cgroup) },
	{ NULL,        "policy",      TEXT,    AT(policy) },
	{ NULL,        "identity",    TEXT,    AT(identity) },
	{ NULL,        "name",        TEXT,    AT(info.name) },
	{ NULL,        "profile",     TEXT,    AT(info.profile) },
	{ NULL,        "workspace",   TEXT,    AT(info.workspace) },
	{ NULL,        "agent",       TEXT,    AT(info.agent) },
	{ NULL,        "started_by",  TEXT,    AT(info.started_by) },
	{ NULL,        "labels",      PAIRS,   AT(info.labels) },
	{ NULL,        "annotations", PAIRS,   AT(annotations) },
	{ NULL,        "seccomp",     CLASSES, AT(seccomp) },
	{ NULL,        "pid",         NUMBER,  AT(pid) },
	{ NULL,        "justified",   BOOLEAN, AT(justified) },
	{ NULL,        "hooked",      BOOLEAN, AT(hooked) },
	{ NULL,        "ids",         BOOLEAN, AT(ids) },
	{ NULL,        "snapshot",    TEXT,    AT(snapshot) },
	{ NULL,        "paths_hex",   PATHS,   AT(paths) },
	{ NULL,        "patch",       BOOLEAN, AT(patch) },
	{ NULL,        "dry_run",     BOOLEAN, AT(dry_run) },
	{ NULL,        "counts_only", BOOLEAN, AT(counts_only) },
	{ NULL,        "limit",       NUMBER,  AT(limit) },
	{ "container", "id",          TEXT,    AT(info.container.id) },
	{ "container", "name",        TEXT,    AT(container_name) },
	{ "container", "labels",      PAIRS,   AT(container_labels) },
	{ "container", "runtime",     TEXT,    AT(info.container.runtime) },
	{ "container", "image",       TEXT,    AT(info.container.image) },
	{ "container", "pod",         TEXT,    AT(info.container.pod) },
	{ "container", "namespace",   TEXT,    AT(info.container.namespace) },
};
/* clang-format on */

#define MEMBER(type, message, member) (*(type *)((const char *)(message) + (member)->offset))

static int member_read(const struct member *member, const cJSON *object, struct arena *arena,
		       struct message *message, struct error *err)
{
	static const char *const expected[] = { "a string", "a number",	 "true or false",
						"an array", "an object", "an array of paths" };
	const cJSON *value = json_get(object, member->key);
	AUTO(buf_free) struct buf list = { 0 };

	if (!value || cJSON_IsNull(value))
		return 0;
	if (member->type == TEXT && cJSON_IsString(value)) {
		MEMBER(const char *, message, member) = arena_strdup(arena, value->valuestring);
	} else if (member->type == NUMBER && cJSON_IsNumber(value)) {
		MEMBER(int64_t, message, member) = json_get_int(object, member->key, 0);
	} else if (member->type == BOOLEAN && cJSON_IsBool(value)) {
		MEMBER(bool, message, member) = cJSON_IsTrue(value);
	} else if (member->type == CLASSES && cJSON_IsArray(value)) {
		MEMBER(unsigned int, message, member) = classes_from_json(value);
	} else if (member->type == PAIRS && cJSON_IsObject(value)) {
		json_get_pairs(object, member->key, &list);
		MEMBER(struct strlist, message, member) = strlist_copy(arena, strlist_of(&list));
	} else if (member->type == PATHS && json_get_hex_list(value, &list)) {
		MEMBER(struct strlist, message, member) = strlist_copy(arena, strlist_of(&list));
	} else {
		return error_set(err, -EINVAL, "\"%s\" must be %s", member->key,
				 expected[member->type]);
	}
	return 0;
}

static int json_decode(const char *text, size_t len, struct arena *arena, struct message *message,
		       struct error *err)
{
	const char *names[MESSAGE_COUNT + 1] = { 0 }, *op;
	AUTO(cJSON_Delete) cJSON *object = NULL;
	size_t name_count = 0;
	int ret = json_parse(text, len, &object, err);

	if (ret)
		return ret;
	op = json_get_str(object, "op");
	if (!op && json_get(object, "fds")) {
		message->type = MESSAGE_LISTENER;
		message->is_hand_over = true;
		message->pid = json_get_int(object, "pid", 0);
		return 0;
	}
	for (enum message_type type = 0; type < MESSAGE_COUNT; type++) {
		if (!message_info[type].name)
			continue;
		names[name_count++] = message_info[type].name;
		if (streq(op, message_info[type].name))
			message->type = type;
	}
	if (message->type == MESSAGE_COUNT)
		return word_unknown(err, "request", op ? op : "", names);

	/* A mark on a record names its sandbox in full, since that may have ended long ago. */
	if (message->type == MESSAGE_ANNOTATE && cJSON_IsObject(json_get(object, "sandbox"))) {
		AUTO(cJSON_Delete) cJSON *record = cJSON_CreateObject();
		struct event about;

		cJSON_AddStringToObject(record, "kind", kind_names[KIND_APPROVAL]);
		cJSON_AddItemToObject(record, "sandbox",
				      cJSON_DetachItemFromObjectCaseSensitive(object, "sandbox"));
		ret = event_from_value(arena, record, &about, err);
		message->about = ret ? NULL : about.sandbox;
	}
	for (const struct member *row = members; !ret && row < members + ARRAY_SIZE(members); row++)
		ret = member_read(row, row->object ? json_get(object, row->object) : object, arena,
				  message, err);
	return ret;
}

/*
 * The length of the first message, or zero if more is to come. What brings descriptors may be a
 * runtime's hand-over, which can span lines and end without a newline: it ends with its last brace.
 */
static size_t json_extent(struct message_decoder *decoder, const char *input, size_t len)
{
	if (!decoder->has_descriptors || *input != '{') {
		const char *end = memchr(input + decoder->searched, '\n', len - decoder->searched);

		decoder->searched = len;
		return end ? (size_t)(end + 1 - input) : 0;
	}
	while (decoder->searched < len) {
		char byte = input[decoder->searched++];

		if (decoder->in_string) {
			decoder->in_string = decoder->escaped || byte != '"';
			decoder->escaped = !decoder->escaped && byte == '\\';
		} else if (byte == '"') {
			decoder->in_string = true;
		} else if (byte == '{') {
			decoder->depth++;
		} else if (byte == '}' && decoder->depth && !--decoder->depth) {
			size_t end = decoder->searched;

			return end + (end < len && input[end] == '\n');
		}
	}
	return 0;
}

static int ask_decode(const char *input, size_t len, size_t *used, struct arena *arena,
		      struct message *message, struct error *err)
{
	const size_t head = sizeof(message->ask);
	struct cursor packed;

	if (len < head)
		return 0;
	memcpy(&message->ask, input, head);
	if (message->ask.size > ASK_MAX)
		return error_set(err, -E2BIG, "the keeper's call is larger than %d bytes", ASK_MAX);
	if (len < head + message->ask.size)
		return 0;
	packed = cursor_over(input + head, message->ask.size);
	if (event_unpack(arena, &packed, &message->call))
		return error_set(err, -EBADMSG, "the keeper's call cannot be read");
	message->type = MESSAGE_ASK;
	*used = head + message->ask.size;
	return 0;
}

int message_decode(struct message_decoder *decoder, const char *input, size_t len, size_t *used,
		   struct arena *arena, struct message *message, struct error *err)
{
	*message = (struct message){ .type = MESSAGE_COUNT };
	*used = 0;
	if (decoder->asks)
		return ask_decode(input, len, used, arena, message, err);
	if (!len)
		return 0;
	*used = json_extent(decoder, input, len);
	if (!*used && decoder->ended)
		*used = len;
	if (!*used)
		return 0;
	decoder->searched = decoder->depth = 0;
	decoder->in_string = decoder->escaped = false;
	return json_decode(input, *used, arena, message, err);
}

static bool member_is_present(const struct member *member, const struct message *message)
{
	switch (member->type) {
	case TEXT:
		return MEMBER(const char *const, message, member);
	case NUMBER:
		return MEMBER(const int64_t, message, member);
	case BOOLEAN:
		return MEMBER(const bool, message, member);
	case CLASSES:
		return MEMBER(const unsigned int, message, member);
	default:
		return MEMBER(const struct strlist, message, member).len;
	}
}

void message_encode(struct buf *out, const struct message *message)
{
	const char *object = NULL;

	json_open(out, NULL);
	json_str(out, "op", message_info[message->type].name);
	if (message->about)
		part_to_json(out, "sandbox", PART_SANDBOX, message->about);
	for (const struct member *row = members; row < members + ARRAY_SIZE(members); row++) {
		if (!member_is_present(row, message))
			continue;
		if (!streq(row->object, object)) {
			if (object)
				json_close(out);
			object = row->object;
			json_open(out, object);
		}
		if (row->type == TEXT)
			json_str(out, row->key, MEMBER(const char *const, message, row));
		else if (row->type == NUMBER)
			json_int(out, row->key, MEMBER(const int64_t, message, row));
		else if (row->type == BOOLEAN)
			json_bool(out, row->key, true);
		else if (row->type == CLASSES)
			classes_to_json(out, row->key, MEMBER(const unsigned int, message, row));
		else if (row->type == PATHS)
			json_hex_list(out, row->key, MEMBER(const struct strlist, message, row));
		else
			json_pairs(out, row->key, MEMBER(const struct strlist, message, row));
	}
	if (object)
		json_close(out);
	json_close(out);
}
