/* A JSON array of records, or one Slack message, signed as Standard Webhooks specifies. */
#include <openssl/hmac.h>

#include "common/base/json.h"
#include "exporters/formats/mapping.h"
#include "exporters/http.h"
#include "exporters/settings.h"

#define SECRET_PREFIX "whsec_"
#define BASE64_CHARS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

struct webhook_sink {
	struct http http;
	const void *key; /* NULL: unsigned */
	size_t key_len;
	const char *console_url;
};

static bool decode_key(struct sink *sink, const char *text)
{
	struct webhook_sink *self = sink->self;
	size_t digits = strspn(text, BASE64_CHARS);

	if (!digits || digits % 4 == 1 || text[digits + strspn(text + digits, "=")])
		return false;

	const char *padded =
		arena_printf(&sink->arena, "%.*s%.*s", (int)digits, text, (int)(-digits % 4), "==");
	unsigned char *key = arena_alloc(&sink->arena, digits + 4);

	self->key = key;
	self->key_len = digits * 3 / 4;
	return EVP_DecodeBlock(key, (const unsigned char *)padded, (int)strlen(padded)) > 0;
}

/* Receivers' libraries read base64 with or without the prefix; other text is the key itself. */
static int configure_key(struct sink *sink, const struct config *config, const struct yaml *node,
			 struct error *err)
{
	struct webhook_sink *self = sink->self;
	const char *secret = NULL;
	int ret = setting_secret(&sink->arena, config, node, "secret", &secret, err);

	if (ret || !secret)
		return ret;

	const char *encoded = skip_prefix(secret, SECRET_PREFIX);

	if (decode_key(sink, encoded ?: secret))
		return 0;
	if (encoded)
		return yaml_error(node, err,
				  "the secret is not base64 after \"" SECRET_PREFIX
				  "\": copy it again from the receiver");
	self->key = secret;
	self->key_len = strlen(secret);
	return 0;
}

/* console.url, or else the address that the console listens on. */
static int configure_console_url(struct sink *sink, const struct yaml *console, struct error *err)
{
	struct webhook_sink *self = sink->self;
	const char *url = NULL, *listen = NULL, *port;

	if (yaml_str(yaml_get(console, "url"), &url, err) ||
	    yaml_str(yaml_get(console, "listen"), &listen, err))
		return -EINVAL;
	if (!url && listen) {
		const char *scheme = yaml_get(console, "cert_file") ? "https" : "http";
		char host[256] = "localhost";

		port = skip_prefix(listen, "0.0.0.0:") ?: skip_prefix(listen, "[::]:");
		if (port)
			gethostname(host, sizeof(host) - 1);
		url = port ? arena_printf(&sink->arena, "%s://%s:%s", scheme, host, port) :
			     arena_printf(&sink->arena, "%s://%s", scheme, listen);
	}
	if (!url)
		return 0;

	size_t len = strlen(url);

	while (len && url[len - 1] == '/')
		len--;
	self->console_url = arena_strndup(&sink->arena, url, len);
	return 0;
}

static void write_slack(const struct sink *sink, struct buf *out, const struct event *event)
{
	slack_write(out, event, ((const struct webhook_sink *)sink->self)->console_url);
}

static int webhook_configure(struct sink *sink, const struct config *config,
			     const struct yaml *node, struct error *err)
{
	const struct yaml *format = yaml_get(node, "format");

	if (http_configure(sink, config, node, "https://example.com/hook", err) ||
	    configure_key(sink, config, node, err))
		return -EINVAL;
	if (!format || !streq(format->text, sink->type->own_format))
		return 0;
	sink->write = write_slack;
	sink->batch_records = 1;
	return configure_console_url(sink, config->console, err);
}

/* The message's id comes from its records, so a retry has the same one. */
static void add_signature(struct webhook_sink *self, const struct delivery *delivery,
			  struct buf *headers)
{
	AUTO(buf_free) struct buf id = { 0 }, content = { 0 };
	long long now = clock_wall_ns() / NS_PER_SEC;
	unsigned char mac[EVP_MAX_MD_SIZE];
	unsigned int mac_len = 0;

	buf_printf(&id, "msg_%s_%s", delivery->records[0]->id,
		   delivery->records[delivery->count - 1]->id);
	buf_printf(headers, "webhook-id: %s%cwebhook-timestamp: %lld%c", id.data, 0, now, 0);
	if (!self->key)
		return;
	buf_printf(&content, "%s.%lld.", id.data, now);
	buf_add(&content, self->http.body.data, self->http.body.len);
	HMAC(EVP_sha256(), self->key, (int)self->key_len, (const unsigned char *)content.data,
	     content.len, mac, &mac_len);
	buf_add_str(headers, "webhook-signature: v1,");
	base64_add(headers, mac, mac_len);
	buf_add_char(headers, '\0');
}

static int webhook_send(struct sink *sink, struct delivery *delivery)
{
	struct webhook_sink *self = sink->self;
	struct http *http = &self->http;
	AUTO(buf_free) struct buf headers = { 0 };

	if (!sink->write)
		json_open_array(&http->body, NULL);
	for (size_t i = 0; i < delivery->count; i++)
		sink_add_json(sink, &http->body, NULL, delivery->records[i]);
	if (!sink->write)
		json_close_array(&http->body);
	add_signature(self, delivery, &headers);
	if (http_request(http, "POST", http->endpoint.url, "application/json", strlist_of(&headers),
			 delivery))
		return -EIO;
	if (http_ok(http)) {
		delivery_accept(delivery);
		return 0;
	}

	int ret = http_failure(http, NULL, &delivery->err);

	/* The receiver wants no more: ask again only as rarely as the sender ever does. */
	if (http->status == 410)
		delivery->retry_after = INT64_MAX;
	return http->status == 400 || http->status == 422 ? -EBADMSG : ret;
}

const struct sink_type webhook_sink = {
	.name = "webhook",
	.keys = (const char *const[]){ HTTP_KEYS, "secret_file", "secret_env", NULL },
	.own_format = "slack",
	.self_size = sizeof(struct webhook_sink),
	.batch_records = 500,
	.batch_bytes = 512 << 10,
	.configure = webhook_configure,
	.send = webhook_send,
	.close = http_close,
};
