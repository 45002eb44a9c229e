#include "dashboards/console/token.h"

#include <ctype.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <sys/file.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/sha256.h"
#include "common/base/text.h"
#include "common/protocol/broker.h"

#define STORE_VERSION 1
#define STORE_MAX_BYTES (1 << 20)
#define SECRET_PREFIX "cgw_"

const char *const role_names[] = { "viewer", "approver", "operator", NULL };

void secret_hash(const char *secret, char hash[TOKEN_HASH_SIZE])
{
	AUTO(buf_free) struct buf hex = { 0 };
	unsigned char digest[HASH_SIZE];

	sha256(secret, strlen(secret), digest);
	buf_add_hex(&hex, digest, sizeof(digest));
	memcpy(hash, hex.data, TOKEN_HASH_SIZE);
}

bool caller_name_valid(const char *name, size_t max)
{
	AUTO(buf_free) struct buf visible = { 0 };
	size_t len = strlen(name);

	if (!len || len > max || name[0] == ' ' || name[len - 1] == ' ')
		return false;
	text_add_visible(&visible, name, len);
	return streq(visible.data, name) && !strpbrk(name, "\t\n");
}

int token_mint(const char *name, enum role role, int64_t lifetime, struct token *token,
	       char secret[TOKEN_SECRET_SIZE], struct error *err)
{
	int64_t now = clock_wall_ns();
	size_t prefix = strlen(SECRET_PREFIX);

	if (!caller_name_valid(name, TOKEN_NAME_MAX))
		return error_set(
			err, -EINVAL,
			"a token's name is 1 to %d bytes of printable text, such as on-call",
			TOKEN_NAME_MAX);
	*token = (struct token){ .role = role, .created = now };
	if (lifetime < INT64_MAX - now)
		token->expires = now + lifetime;
	snprintf(token->name, sizeof(token->name), "%s", name);
	snprintf(secret, TOKEN_SECRET_SIZE, "%s", SECRET_PREFIX);
	random_hex(secret + prefix, TOKEN_SECRET_SIZE - prefix - 1);
	secret_hash(secret, token->hash);
	return 0;
}

bool token_expired(const struct token *token)
{
	return token->expires && token->expires <= clock_wall_ns();
}

bool token_accepts(const struct token *token, const char *secret)
{
	char hash[TOKEN_HASH_SIZE];

	secret_hash(secret, hash);
	return CRYPTO_memcmp(hash, token->hash, sizeof(hash)) == 0 && !token_expired(token);
}

void token_describe(struct buf *json, const struct token *token)
{
	json_str(json, "name", token->name);
	json_str(json, "role", role_names[token->role]);
	json_time(json, "created", token->created);
	if (token->expires)
		json_time(json, "expires", token->expires);
	if (token->link)
		json_bool(json, "link", true);
}

static bool token_parse(const cJSON *item, struct token *token)
{
	const char *name = json_get_str(item, "name"), *hash = json_get_str(item, "sha256");
	const char *created = json_get_str(item, "created");
	const char *expires = json_get_str(item, "expires");
	int role = word_index(json_get_str(item, "role") ?: "", role_names);

	if (!name || !caller_name_valid(name, TOKEN_NAME_MAX) || !hash ||
	    strlen(hash) != TOKEN_HASH_SIZE - 1 || role < 0)
		return false;
	if (!created || time_parse(created, &token->created))
		return false;
	if (json_get(item, "expires") && (!expires || time_parse(expires, &token->expires)))
		return false;
	snprintf(token->name, sizeof(token->name), "%s", name);
	memcpy(token->hash, hash, TOKEN_HASH_SIZE);
	token->role = role;
	token->link = json_get_bool(item, "link");
	return true;
}

static int store_parse(const struct buf *text, struct tokens *tokens, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *store = NULL;
	int code = json_parse(buf_str(text), text->len, &store, err);
	const cJSON *item;

	if (code)
		return code;
	if (json_get_int(store, "version", 0) > STORE_VERSION)
		return error_set(err, -EINVAL, "written by a newer cgwarden; upgrade this one");
	if (!cJSON_IsArray(json_get(store, "tokens")))
		return error_set(err, -EINVAL, "not a token store; move it away to start anew");
	cJSON_ArrayForEach(item, json_get(store, "tokens")) {
		if (!token_parse(item, ARRAY_PUSH(tokens->items, tokens->count)))
			return error_set(err, -EINVAL, "token %zu is damaged; remove its entry",
					 tokens->count);
	}
	return 0;
}

static int store_error(const char *path, int code, struct error *err)
{
	return error_set(err, code, "%s: %s%s", path, strerror(-code),
			 code == -EACCES ? " (tokens are root's: try sudo)" : "");
}

void tokens_permit_load(const char *state)
{
	AUTO(free) char *path = xprintf("%s/tokens.json", state);

	broker_permit_read(path, STORE_MAX_BYTES);
}

int tokens_load(const char *state, struct tokens *tokens, struct error *err)
{
	AUTO(free) char *path = xprintf("%s/tokens.json", state);
	AUTO(buf_free) struct buf text = { 0 };
	int code = broker_read(path, STORE_MAX_BYTES, &text);

	if (code == -ENOENT || code == -ENOTDIR)
		return 0;
	if (code)
		return store_error(path, code, err);
	code = store_parse(&text, tokens, err);
	if (code) {
		tokens_free(tokens);
		return error_prefix(err, code, "%s", path);
	}
	return 0;
}

void tokens_free(struct tokens *tokens)
{
	free(tokens->items);
	*tokens = (struct tokens){ 0 };
}

/* Leaves out the tokens named without, and the sign-in links that have expired. */
static int store_save(const char *state, const struct tokens *tokens, const char *without,
		      struct error *err)
{
	AUTO(free) char *path = xprintf("%s/tokens.json", state);
	AUTO(buf_free) struct buf text = { 0 };
	int code;

	json_open(&text, NULL);
	json_int(&text, "version", STORE_VERSION);
	json_open_array(&text, "tokens");
	for (size_t i = 0; i < tokens->count; i++) {
		const struct token *token = &tokens->items[i];

		if (streq(token->name, without) || (token->link && token_expired(token)))
			continue;
		json_open(&text, NULL);
		token_describe(&text, token);
		json_str(&text, "sha256", token->hash);
		json_close(&text);
	}
	json_close_array(&text);
	json_close(&text);
	buf_add_char(&text, '\n');
	code = file_replace(path, text.data, text.len, 0600);
	return code ? store_error(path, code, err) : 0;
}

/* Loads the store for a change. Returns the descriptor that holds the lock. */
static int store_lock(const char *state, struct tokens *tokens, struct error *err)
{
	AUTO(free) char *path = xprintf("%s/tokens.lock", state);
	AUTO(close) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 || flock(fd, LOCK_EX))
		return store_error(state, -errno, err);
	return tokens_load(state, tokens, err) ?: MOVE_FD(fd);
}

int tokens_add(const char *state, const struct token *token, struct error *err)
{
	AUTO(tokens_free) struct tokens tokens = { 0 };
	int code = dir_make(state, 0711);
	AUTO(close)
	int lock = code ? store_error(state, code, err) : store_lock(state, &tokens, err);
	size_t live = 0;

	if (lock < 0)
		return lock;
	for (size_t i = 0; i < tokens.count; i++) {
		const struct token *other = &tokens.items[i];

		if (!token->link && !other->link && streq(other->name, token->name))
			return error_set(
				err, -EEXIST,
				"a token named \"%s\" exists; revoke it or take another name",
				token->name);
		live += !(other->link && token_expired(other));
	}
	if (live >= TOKENS_MAX)
		return error_set(err, -ENOSPC, "there are %d tokens; revoke some", TOKENS_MAX);
	*ARRAY_PUSH(tokens.items, tokens.count) = *token;
	return store_save(state, &tokens, NULL, err);
}

int tokens_revoke(const char *state, const char *name, struct error *err)
{
	AUTO(tokens_free) struct tokens tokens = { 0 };
	AUTO(close) int lock = store_lock(state, &tokens, err);

	if (lock < 0)
		return lock;
	for (size_t i = 0; i < tokens.count; i++) {
		if (streq(tokens.items[i].name, name))
			return store_save(state, &tokens, name, err);
	}
	return error_set(err, -ENOENT, "no token is named \"%s\"; see cgwarden token list", name);
}
