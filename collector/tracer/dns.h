/* Reads a DNS answer (RFC 1035). The bytes come from the network and may end anywhere. */
#pragma once

#include "common/base/buf.h"

#define DNS_ADDRESSES_MAX 64
#define DNS_NAME_SIZE (4 * 255 + 1)
#define DNS_NO_SUCH_NAME 3

struct dns_answer {
	char name[DNS_NAME_SIZE]; /* as asked, in lower case; "." and NUL in a label are \DDD */
	unsigned int code; /* the server's: zero for success */
	size_t count;
	uint8_t addresses[DNS_ADDRESSES_MAX][16]; /* IPv4 is mapped */
};

/* -EBADMSG unless it is a response with one whole question. Keeps the addresses that are whole. */
int dns_parse(const void *message, size_t len, struct dns_answer *answer);
