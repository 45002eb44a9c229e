#include "exporters/http.h"

#include <openssl/evp.h>

#include "common/base/text.h"
#include "exporters/settings.h"

#define ANSWER_MAX (16 << 20)
#define EXCERPT_MAX 300
#define SECRET_MIN 4

static int add_header(struct http *http, const struct config *config, const struct yaml *member,
		      struct error *err)
{
	AUTO(buf_free) struct buf pair = { 0 };
	int ret = setting_member(config, member, &pair, err);

	if (ret)
		return ret;

	const char *text = buf_str(&pair);
	size_t len = strcspn(text, "=: \t");

	if (!len || text[len] != '=' || strpbrk(text, "\r\n"))
		return yaml_error(member, err,
				  "a header needs a name of one word and a value of one line");
	buf_printf(&http->headers, "%.*s: ", (int)len, text);
	strlist_add(&http->headers, text + len + 1);
	if (len < strlen(member->key) || !strcasecmp(member->key, "authorization"))
		strlist_add(&http->secrets, (strrchr(text, ' ') ?: text + len) + 1);
	return 0;
}

int http_configure(struct sink *sink, const struct config *config, const struct yaml *node,
		   const char *example, struct error *err)
{
	static const char *const schemes[] = { "http", "https", NULL };
	const struct yaml *headers = yaml_get(node, "headers");
	struct http *http = sink->self;

	if (endpoint_configure(&http->endpoint, sink, config, node, schemes, example, err) ||
	    setting_map(headers, err))
		return -EINVAL;
	YAML_EACH(member, headers)
		if (add_header(http, config, member, err))
			return -EINVAL;
	/* Otherwise libcurl waits for "100 Continue" before a large body. */
	strlist_add(&http->headers, "Expect:");
	return 0;
}

void http_authorize(struct http *http, const char *scheme, const char *secret)
{
	buf_printf(&http->headers, "Authorization: %s ", scheme);
	strlist_add(&http->headers, secret);
	strlist_add(&http->secrets, secret);
}

void http_close(struct sink *sink)
{
	struct http *http = sink->self;

	endpoint_close(&http->endpoint);
	buf_free(&http->headers);
	buf_free(&http->secrets);
	buf_free(&http->body);
	buf_free(&http->answer);
}

static size_t on_answer(char *data, size_t size, size_t count, void *arg)
{
	struct buf *answer = arg;

	if (answer->len + size * count > ANSWER_MAX)
		return 0;
	buf_add(answer, data, size * count);
	return size * count;
}

int http_request(struct http *http, const char *method, const char *url, const char *content_type,
		 struct strlist more_headers, struct delivery *delivery)
{
	AUTO(free) char *type = xprintf("Content-Type: %s", content_type);
	CURL *curl = endpoint_handle(&http->endpoint);
	struct curl_slist *headers = curl_slist_append(NULL, type);
	curl_off_t retry_after = 0;

	STRLIST_EACH(header, strlist_of(&http->headers))
		headers = curl_slist_append(headers, header);
	STRLIST_EACH(header, more_headers)
		headers = curl_slist_append(headers, header);
	buf_truncate(&http->answer, 0);
	http->status = 0;
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "cgwarden/" CGWARDEN_VERSION);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)http->body.len);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buf_str(&http->body));
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_answer);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &http->answer);

	CURLcode code = curl_easy_perform(curl);

	curl_slist_free_all(headers);
	buf_truncate(&http->body, 0);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &http->status);
	curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
	delivery->retry_after = MIN(MAX(retry_after, 0), INT32_MAX) * NS_PER_SEC;
	/* A server that refuses a body may answer and hang up before it has all been sent. */
	if (code && http->status < 400)
		return endpoint_error(&http->endpoint, code, &delivery->err);
	return 0;
}

bool http_ok(const struct http *http)
{
	return http->status / 100 == 2;
}

bool http_answer_is(const struct http *http, const char *media_type)
{
	const char *type = NULL;

	curl_easy_getinfo(http->endpoint.curl, CURLINFO_CONTENT_TYPE, &type);
	return type && !strncasecmp(type, media_type, strlen(media_type));
}

static const char *meaning(long status)
{
	switch (status) {
	case 401:
	case 403:
		return "not authorized: check the credentials";
	case 404:
	case 405:
		return "no such endpoint: check the url";
	case 410:
		return "the endpoint is gone: change or remove this exporter";
	case 413:
		return "too large";
	case 429:
		return "too many requests";
	default:
		return status < 400 ? "not the expected answer: check the url" :
		       status < 500 ? "refused" :
				      "server error";
	}
}

/* The start of the text on one line, without our credentials, which an error page may echo. */
static void add_excerpt(const struct http *http, struct buf *out, const char *text)
{
	AUTO(buf_free) struct buf excerpt = { 0 };

	while (*text && (excerpt.len < EXCERPT_MAX || (*text & 0xc0) == 0x80) &&
	       excerpt.len < EXCERPT_MAX + 4) {
		const char *after = NULL;

		STRLIST_EACH(secret, strlist_of(&http->secrets))
			if (!after && strlen(secret) >= SECRET_MIN)
				after = skip_prefix(text, secret);
		if (after)
			buf_add_str(&excerpt, "[redacted]");
		else
			buf_add_char(&excerpt, strchr("\r\n\t", *text) ? (char)' ' : *text);
		text = after ?: text + 1;
	}
	text_add_visible(out, buf_str(&excerpt), excerpt.len);
}

int http_failure(const struct http *http, const char *cause, struct error *err)
{
	AUTO(buf_free) struct buf excerpt = { 0 };

	add_excerpt(http, &excerpt, cause ?: buf_str(&http->answer));
	return error_set(err, http->status == 413 ? -E2BIG : -EAGAIN,
			 "%s answered HTTP %ld (%s)%s%s", http->endpoint.origin, http->status,
			 meaning(http->status), excerpt.len ? ": " : "", buf_str(&excerpt));
}

void base64_add(struct buf *out, const void *data, size_t len)
{
	unsigned char *at = (unsigned char *)buf_reserve(out, (len + 2) / 3 * 4);

	buf_truncate(out, out->len + (size_t)EVP_EncodeBlock(at, data, (int)len));
}
