/* The three kinds of pattern in a rule: wildcard strings, regular expressions and networks. */
#pragma once

#include "rules/sigma/fields.h"

/* In this order, so that "and" is the minimum and "or" the maximum. */
enum truth {
	TRUTH_NO,
	TRUTH_UNKNOWN,
	TRUTH_YES,
};

static inline enum truth truth_of(bool value)
{
	return value ? TRUTH_YES : TRUTH_NO;
}

static inline uint8_t fold(uint8_t byte)
{
	return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

/* A token is a byte or one of these. */
enum {
	TOKEN_ANY = 256, /* any text */
	TOKEN_ONE, /* one character */
	TOKEN_DASH, /* whatever can introduce an option on Windows */
};

struct wildcard {
	uint16_t *tokens;
	size_t len;
};

bool wildcard_match(struct wildcard pattern, bool cased, struct span value);

/* Owns the expressions compiled through it, and what running them needs. */
struct regex_pool;
struct regex;

struct regex_pool *regex_pool_new(void);
void regex_pool_free(struct regex_pool *pool);
/* flags is any of "ims". */
int regex_compile(struct regex_pool *pool, const char *text, const char *flags, struct regex **out,
		  struct error *err);
enum truth regex_match(struct regex *regex, struct span value);
const char *regex_text(const struct regex *regex);
/* No value of fewer bytes can match. */
size_t regex_shortest(const struct regex *regex);
bool regex_is_multiline(const struct regex *regex);

/* IPv4 is held as IPv4-mapped IPv6. */
struct network {
	uint8_t address[16];
	unsigned int bits;
};

int network_parse(const char *text, struct network *network);
bool network_contains(const struct network *network, const char *address);
