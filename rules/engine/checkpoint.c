/*
 * A checkpoint, version 2. Numbers are varints, and a blob is a length and that many bytes:
 *
 *	version
 *	count, then each policy's text as a blob; they are numbered from 1, and 0 is none
 *	the number of the collector's policy
 *	count, then for each sandbox: its id, the numbers of its three policies, its state as a blob
 *
 * A later release may add to the end of a state or of the whole without raising the version.
 * Version 1 differs only inside a state: its fingerprints have no digests, its grants do not say
 *who gave them, and it knows nothing of an agent's processes.
 */
#include "rules/engine/engine.h"
#include "rules/engine/state.h"
#include "rules/engine/stored.h"

#define CHECKPOINT_VERSION 2
#define STORED_LAYERS LAYER_OVERLAY

struct slice {
	const void *data;
	size_t len;
};

struct stored_sandbox {
	const char *id;
	size_t policies[STORED_LAYERS];
	struct slice state;
};

/* Its slices point into memory that is someone else's. */
struct checkpoint {
	int version;
	struct slice *policies;
	size_t policy_count, collector;
	struct stored_sandbox *sandboxes;
	size_t sandbox_count;
};

static void checkpoint_free_auto(struct checkpoint *checkpoint)
{
	free(checkpoint->policies);
	free(checkpoint->sandboxes);
}

/* Texts are told apart by their address. */
static size_t policy_number(struct checkpoint *checkpoint, struct slice text)
{
	if (!text.data)
		return 0;
	for (size_t i = 0; i < checkpoint->policy_count; i++)
		if (checkpoint->policies[i].data == text.data)
			return i + 1;
	*ARRAY_PUSH(checkpoint->policies, checkpoint->policy_count) = text;
	return checkpoint->policy_count;
}

static struct slice policy_text(const struct checkpoint *checkpoint, size_t number)
{
	return number ? checkpoint->policies[number - 1] : (struct slice){ 0 };
}

static void checkpoint_write(const struct checkpoint *checkpoint, struct buf *out)
{
	save_int(out, checkpoint->version);
	buf_add_varint(out, checkpoint->policy_count);
	for (size_t i = 0; i < checkpoint->policy_count; i++)
		buf_add_blob(out, checkpoint->policies[i].data, checkpoint->policies[i].len);
	buf_add_varint(out, checkpoint->collector);
	buf_add_varint(out, checkpoint->sandbox_count);
	for (size_t i = 0; i < checkpoint->sandbox_count; i++) {
		const struct stored_sandbox *sandbox = &checkpoint->sandboxes[i];

		save_str(out, sandbox->id);
		for (size_t layer = 0; layer < STORED_LAYERS; layer++)
			buf_add_varint(out, sandbox->policies[layer]);
		buf_add_blob(out, sandbox->state.data, sandbox->state.len);
	}
}

static struct slice slice_load(struct cursor *in)
{
	struct slice slice = { 0 };

	slice.data = cursor_blob(in, &slice.len);
	return slice;
}

static int checkpoint_read(struct checkpoint *checkpoint, const void *data, size_t len,
			   struct error *err)
{
	struct cursor in = cursor_over(data, len);
	int64_t policies;

	checkpoint->version = len ? (int)load_int(&in, INT32_MAX) : CHECKPOINT_VERSION;
	if (!len)
		return 0;
	if (checkpoint->version > CHECKPOINT_VERSION)
		return error_set(err, -EPROTO,
				 "the checkpoint is from a later release; upgrade cgwarden");
	for (size_t left = load_count(&in, SIZE_MAX); left && !in.bad; left--)
		*ARRAY_PUSH(checkpoint->policies, checkpoint->policy_count) = slice_load(&in);
	policies = (int64_t)checkpoint->policy_count;
	checkpoint->collector = (size_t)load_int(&in, policies);
	for (size_t left = load_count(&in, SIZE_MAX); left && !in.bad; left--) {
		struct stored_sandbox *sandbox =
			ARRAY_PUSH(checkpoint->sandboxes, checkpoint->sandbox_count);

		sandbox->id = load_str(&in);
		for (size_t layer = 0; layer < STORED_LAYERS; layer++)
			sandbox->policies[layer] = (size_t)load_int(&in, policies);
		sandbox->state = slice_load(&in);
	}
	return in.bad ? error_set(err, -EBADMSG, "the checkpoint is damaged") : 0;
}

static struct slice text_of(const struct policy *policy)
{
	return policy ? (struct slice){ policy->text, policy->len } : (struct slice){ 0 };
}

void engine_save(const struct engine *engine, struct buf *out)
{
	AUTO(checkpoint_free) struct checkpoint checkpoint = { .version = CHECKPOINT_VERSION };
	AUTO(arena_free) struct arena states = { 0 };
	AUTO(buf_free) struct buf state = { 0 };

	checkpoint.collector =
		policy_number(&checkpoint, text_of(engine->book->layers[LAYER_COLLECTOR]));
	TABLE_EACH(entry, &engine->accounts) {
		const struct account *account = entry->value;
		struct stored_sandbox sandbox = { .id = entry->key };

		for (size_t layer = 0; layer < STORED_LAYERS; layer++)
			sandbox.policies[layer] =
				policy_number(&checkpoint, text_of(account->book->layers[layer]));
		buf_truncate(&state, 0);
		account_save(account, &state);
		sandbox.state = (struct slice){
			memcpy(arena_alloc(&states, state.len), state.data, state.len), state.len
		};
		*ARRAY_PUSH(checkpoint.sandboxes, checkpoint.sandbox_count) = sandbox;
	}
	checkpoint_write(&checkpoint, out);
}

int engine_reduce(const void *data, size_t len, const char *sandbox_id, struct buf *out,
		  struct error *err)
{
	AUTO(checkpoint_free) struct checkpoint whole = { 0 };
	AUTO(checkpoint_free) struct checkpoint part = { 0 };
	int ret = checkpoint_read(&whole, data, len, err);

	if (ret)
		return ret;
	part.version = whole.version; /* the states are copied as they are */
	part.collector = policy_number(&part, policy_text(&whole, whole.collector));
	for (size_t i = 0; i < whole.sandbox_count; i++) {
		struct stored_sandbox sandbox = whole.sandboxes[i];

		if (!streq(sandbox.id, sandbox_id))
			continue;
		for (size_t layer = 0; layer < STORED_LAYERS; layer++)
			sandbox.policies[layer] =
				policy_number(&part, policy_text(&whole, sandbox.policies[layer]));
		*ARRAY_PUSH(part.sandboxes, part.sandbox_count) = sandbox;
	}
	checkpoint_write(&part, out);
	return 0;
}

/* What a load builds, before it takes the place of the engine's state. */
struct loading {
	int version;
	struct policy **policies; /* by number */
	size_t policy_count;
	struct rulebook *book;
	struct table accounts;
};

static void loading_free_auto(struct loading *loading)
{
	table_free(&loading->accounts, account_free);
	rulebook_put(loading->book);
	for (size_t i = 0; i < loading->policy_count; i++)
		policy_put(loading->policies[i]);
	free(loading->policies);
}

static int sandbox_load(struct engine *engine, struct loading *loading,
			const struct stored_sandbox *sandbox, struct error *err)
{
	struct cursor in = cursor_over(sandbox->state.data, sandbox->state.len);
	struct policy *const *policies = loading->policies;
	AUTO(rulebook_put) struct rulebook *book = NULL;
	struct account *account = account_new();
	int ret;

	account_free(table_put(&loading->accounts, STR_KEY(sandbox->id), account));
	ret = account_load(account, &in, loading->version, err);
	if (!ret)
		ret = engine_rulebook(engine, policies[sandbox->policies[LAYER_COLLECTOR]],
				      policies[sandbox->policies[LAYER_START]],
				      policies[sandbox->policies[LAYER_SET]], &book, err);
	if (!ret)
		engine_bind(engine, account, book);
	return ret;
}

static void loading_swap(struct loading *loading, struct engine *engine)
{
	struct table accounts = engine->accounts;
	struct rulebook *book = engine->book;

	engine->accounts = loading->accounts;
	engine->book = loading->book;
	engine->last_stamp = 0;
	engine->timer_known = false;
	loading->accounts = accounts;
	loading->book = book;
}

int engine_load(struct engine *engine, const void *data, size_t len, struct error *err)
{
	AUTO(checkpoint_free) struct checkpoint checkpoint = { 0 };
	AUTO(loading_free) struct loading loading = { 0 };
	int ret = checkpoint_read(&checkpoint, data, len, err);

	if (ret)
		return ret;
	loading.version = checkpoint.version;
	loading.policy_count = checkpoint.policy_count + 1;
	loading.policies = xalloc(loading.policy_count * sizeof(struct policy *));
	for (size_t i = 0; i < checkpoint.policy_count && !ret; i++)
		ret = policy_get(&engine->cache, checkpoint.policies[i].data,
				 checkpoint.policies[i].len, &loading.policies[i + 1], err);
	if (!ret)
		ret = engine_rulebook(engine, loading.policies[checkpoint.collector], NULL, NULL,
				      &loading.book, err);
	for (size_t i = 0; i < checkpoint.sandbox_count && !ret; i++)
		ret = sandbox_load(engine, &loading, &checkpoint.sandboxes[i], err);
	if (!ret)
		loading_swap(&loading, engine);
	return ret;
}
