/* What the scan for secrets knows of single words: shapes of tokens, names, values and programs. */
#pragma once

#include "common/base/buf.h"

#define SHORTEST_TOKEN 20
#define SHORTEST_KEY 32
#define SPACES " \t\r\n"
#define OPERATORS ";&|<>()`"
#define QUOTES "\"'"

/* Within one argument. */
struct span {
	const char *start, *end;
};

enum program {
	SHELL = 1 << 0, /* may run any later argument as shell text */
	ASSIGNS = 1 << 1, /* takes NAME=VALUE arguments */
	CURL = 1 << 2,
	MYSQL = 1 << 3,
	DASH_P = 1 << 4,
	DASH_A = 1 << 5,
	SETS = 1 << 6, /* "set NAME VALUE" */
	STORES = 1 << 7, /* puts a value in a store of secrets */
	SQL_ACCOUNT = 1 << 8, /* a statement that can go on with PASSWORD 'X' */
	SQL_IDENTIFIED = 1 << 9, /* and one that can go on with BY 'X' */
};

static inline bool among(char c, const char *set)
{
	return c && strchr(set, c);
}

/* Not isalnum(), which a locale could widen. */
static inline bool is_alnum(char c)
{
	return (unsigned int)((c | 0x20) - 'a') < 26 || (unsigned int)(c - '0') < 10;
}

static inline bool is_word_char(char c)
{
	return is_alnum(c) || c == '_' || c == '-';
}

static inline const char *skip_word(const char *at, const char *also)
{
	while (is_word_char(*at) || among(*at, also))
		at++;
	return at;
}

static inline bool word_is(struct span word, const char *text)
{
	return (size_t)(word.end - word.start) == strlen(text) &&
	       memcmp(word.start, text, strlen(text)) == 0;
}

static inline bool span_has(struct span span, const char *text)
{
	return memmem(span.start, span.end - span.start, text, strlen(text)) != NULL;
}

static inline bool span_has_any(struct span span, const char *set)
{
	for (const char *at = span.start; at < span.end; at++)
		if (among(*at, set))
			return true;
	return false;
}

/* Digits, or capitals among small letters: what a word of prose or a plain name lacks. */
bool span_looks_random(struct span span);
bool span_is_variable(struct span value);
/* Several words pass as a passphrase only if none of them is an option, a path or an operator. */
bool span_is_only_a_value(struct span value);
/* "Bearer X": the scheme says nothing, and stays. */
const char *secret_skip_scheme(const char *at);
/* Where the token that begins the word ends, or NULL. */
const char *secret_token_end(struct span word);
bool secret_name(struct span name, bool in_url);
/* Of those names, one that prose does not use as well: "password", but not "pass". */
bool secret_name_is_plain(struct span name);
/* Where the secret begins, in a URL that is itself one; else NULL. */
const char *secret_url_path(const char *host);
/* A mask of enum program. */
unsigned int secret_program(struct span word);
/* Whether the command reads a secret from its standard input. */
bool secret_reader(struct span command);
