/*
 * API tokens. A secret is 256 random bits, so a plain SHA-256 of it is safe to store.
 *
 * STATE/tokens.json is {"version":1,"tokens":[{name, role, sha256, created, expires?, link?}]}.
 * It is replaced atomically, under a lock on STATE/tokens.lock, and read again for each request:
 * a revocation holds at once.
 */
#pragma once

#include "common/base/buf.h"

#define TOKEN_NAME_MAX 64
#define CALLER_NAME_MAX 254 /* a person who signs in to a hub may go by an e-mail address */
#define TOKENS_MAX 1000
#define TOKEN_SECRET_SIZE 69
#define TOKEN_HASH_SIZE 65

/* Each may do what those before it may. */
enum role {
	ROLE_VIEWER,
	ROLE_APPROVER,
	ROLE_OPERATOR,
};

extern const char *const role_names[];

struct token {
	char name[CALLER_NAME_MAX + 1];
	char hash[TOKEN_HASH_SIZE];
	enum role role;
	int64_t created, expires; /* expires is 0 for never */
	bool link; /* of a sign-in link: these may share their name */
};

struct tokens {
	struct token *items;
	size_t count;
};

/* Names stand in the journal as the one who answered, so they must read as what they are. */
bool caller_name_valid(const char *name, size_t max);
void secret_hash(const char *secret, char hash[TOKEN_HASH_SIZE]);
/* Makes a token and its secret, and stores nothing. lifetime may be DURATION_NEVER. */
int token_mint(const char *name, enum role role, int64_t lifetime, struct token *token,
	       char secret[TOKEN_SECRET_SIZE], struct error *err);
bool token_accepts(const struct token *token, const char *secret);
bool token_expired(const struct token *token);
/* Adds its members, but for the hash, to an open JSON object. */
void token_describe(struct buf *json, const struct token *token);

/* Lets the service load the store, which stays root's, through the file broker. */
void tokens_permit_load(const char *state);
/* A missing store is an empty one. */
int tokens_load(const char *state, struct tokens *tokens, struct error *err);
void tokens_free(struct tokens *tokens);
int tokens_add(const char *state, const struct token *token, struct error *err);
/* Removes every token of that name; -ENOENT if there is none. */
int tokens_revoke(const char *state, const char *name, struct error *err);

static inline void tokens_free_auto(struct tokens *tokens)
{
	tokens_free(tokens);
}
