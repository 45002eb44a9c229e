/* What the HTTP sinks share. Redirects are not followed: they would carry credentials. */
#pragma once

#include "exporters/endpoint.h"

#define HTTP_KEYS ENDPOINT_KEYS, "headers"

/* The first member of such a sink's self. */
struct http {
	struct endpoint endpoint;
	struct buf headers; /* a strlist of "Name: value" for every request */
	struct buf secrets; /* a strlist of what an answer must not bring into a message */
	struct buf body; /* of the next request */
	long status; /* of the last answer */
	struct buf answer;
};

int http_configure(struct sink *sink, const struct config *config, const struct yaml *node,
		   const char *example, struct error *err);
/* "Authorization: SCHEME SECRET" for every request. */
void http_authorize(struct http *http, const char *scheme, const char *secret);
void http_close(struct sink *sink);

/* Sends the body and empties it. Any answer is 0; the delivery takes Retry-After and errors. */
int http_request(struct http *http, const char *method, const char *url, const char *content_type,
		 struct strlist more_headers, struct delivery *delivery);
bool http_ok(const struct http *http);
/* Whether the last answer has this Content-Type, with whatever parameters. */
bool http_answer_is(const struct http *http, const char *media_type);
/*
 * Describes an answer that is not a success, with cause or else the start of its body. Returns
 * -E2BIG for 413, and otherwise -EAGAIN.
 */
int http_failure(const struct http *http, const char *cause, struct error *err);

void base64_add(struct buf *out, const void *data, size_t len);
