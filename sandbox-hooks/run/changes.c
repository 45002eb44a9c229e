#include "sandbox-hooks/run/changes.h"

#include "common/base/text.h"
#include "common/protocol/control.h"
#include "common/protocol/snapshot_client.h"

#define PATIENCE (5 * NS_PER_SEC)

static bool is_before(void *deadline)
{
	return clock_monotonic_ns() < *(const int64_t *)deadline;
}

/* A command line that can be pasted as it is. snapshot may be NULL. */
static void undo_command_add(struct buf *out, const char *state, const char *sandbox,
			     const char *snapshot)
{
	AUTO(buf_free) struct buf words = { 0 };

	if (!geteuid() && getenv("SUDO_USER"))
		strlist_add(&words, "sudo");
	strlist_add(&words, "cgwarden");
	strlist_add(&words, "undo");
	strlist_add(&words, sandbox);
	if (snapshot) {
		strlist_add(&words, "--to");
		strlist_add(&words, snapshot);
	}
	if (!streq(state, STATE_DEFAULT)) {
		strlist_add(&words, "--state");
		strlist_add(&words, state);
	}
	text_add_command(out, strlist_of(&words));
}

void changes_say(struct notices *notices, const char *state)
{
	AUTO(buf_free) struct buf counts = { 0 }, undo = { 0 };
	struct message diff = { MESSAGE_DIFF, .sandbox = notices->sandbox_id, .counts_only = true };
	const char *name = notices->sandbox_name;
	int64_t deadline = clock_monotonic_ns() + PATIENCE;
	AUTO(cJSON_Delete) cJSON *result = NULL;
	const cJSON *first;
	struct error err;
	int ret;

	ret = snapshot_ask_while(state, &diff, is_before, NULL, &deadline, &result, &err);
	if (ret == -ECANCELED)
		buf_add_str(&counts, "changes not counted in time");
	else if (ret) /* the collector has said why there is no snapshot */
		log_debug("cannot count the workspace's changes: %s", err.text);
	else
		snapshot_describe_counts(&counts, result);
	if (!counts.len)
		return;
	/* The counts are since the start, so the command must go back that far too. */
	first = json_get(result, "snapshot");
	undo_command_add(&undo, state, name[0] == '-' ? notices->sandbox_id : name,
			 json_get_bool(first, "default") ? NULL : json_get_str(first, "id"));
	notices_say(notices, "in the workspace: %s; to undo: %s", counts.data, undo.data);
}
