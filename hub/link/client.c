#include "hub/link/client.h"

#include "hub/link/signature.h"

#define CONNECT_TIMEOUT_S 10L
#define FIRST_PAUSE (100 * NS_PER_MS)
#define SHORT_PAUSE (2 * NS_PER_SEC)
#define SHORT_PAUSES 30 /* so for a minute: a hub or a database that restarts is back by then */
#define LONG_PAUSE (30 * NS_PER_SEC)

DEFINE_AUTO(struct curl_slist *, curl_slist_free_all)

struct hub_client hub_client_like(const struct hub_client *model, struct sink *sink)
{
	struct hub_client client = { .endpoint = model->endpoint, .key = model->key };

	client.endpoint.sink = sink;
	return client;
}

void hub_client_close(struct hub_client *client)
{
	endpoint_close(&client->endpoint);
	buf_free(&client->reply);
}

static size_t reply_add(const char *data, UNUSED size_t one, size_t len, void *context)
{
	struct buf *reply = context;

	if (reply->len + len > HUB_BODY_MAX)
		return 0;
	buf_add(reply, data, len);
	return len;
}

static int refusal(const struct hub_client *client, long status, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const char *cause;
	int code = -EIO;

	if (status == 401)
		code = -ENOKEY;
	else if (status == 413)
		code = -EMSGSIZE;
	else if (status >= 400 && status < 500 && status != 408 && status != 429)
		code = -EINVAL;
	json_parse(buf_str(&client->reply), client->reply.len, &reply, NULL);
	cause = json_get_str(reply, "error");
	if (!cause && status == 413)
		cause = "a proxy in front of the hub must take bodies of 16 MiB";
	else if (!cause && status >= 500)
		cause = "a proxy cannot reach the hub";
	else if (!cause)
		cause = "is that a hub's address?";
	return error_set(err, code, "%s answered %ld: %s", client->endpoint.origin, status, cause);
}

int hub_post(struct hub_client *client, const char *name, const struct buf *body, cJSON **reply,
	     struct error *err)
{
	AUTO(free) char *path = xprintf("/link/v1/%s", name);
	AUTO(free) char *url = xprintf("%s%s", client->endpoint.url, path);
	AUTO(curl_slist_free_all) struct curl_slist *headers = NULL;
	AUTO(buf_free) struct buf authorization = { 0 };
	CURL *curl = endpoint_handle(&client->endpoint);
	long status = 0;
	CURLcode code;

	if (body->len > HUB_BODY_MAX)
		return error_set(err, -EMSGSIZE, "it is over %d MiB", HUB_BODY_MAX >> 20);
	buf_add_str(&authorization, "Authorization: ");
	link_sign(client->key, path, buf_str(body), body->len, &authorization);
	headers = curl_slist_append(headers, authorization.data);
	headers = curl_slist_append(headers, "Content-Type: application/octet-stream");
	headers = curl_slist_append(headers, "Expect:");
	buf_truncate(&client->reply, 0);
	curl_easy_setopt(curl, CURLOPT_URL, url);
	/* A proxy from the environment would carry plain HTTP off this host. */
	if (streq(client->endpoint.scheme, "http"))
		curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->len);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buf_str(body));
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, reply_add);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &client->reply);
	code = curl_easy_perform(curl);
	if (code)
		return endpoint_error(&client->endpoint, code, err);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	if (status != 200)
		return refusal(client, status, err);
	if (reply && json_parse(buf_str(&client->reply), client->reply.len, reply, NULL))
		return error_set(err, -EIO, "%s does not answer as a hub does",
				 client->endpoint.origin);
	return 0;
}

bool backoff_wait(struct backoff *backoff, const struct sink *sink)
{
	int64_t pause = LONG_PAUSE;

	if (backoff->failures < SHORT_PAUSES) {
		pause = MIN(FIRST_PAUSE << backoff->failures, SHORT_PAUSE);
		backoff->failures++;
	}
	/* At random, so that a fleet does not come back all at once. */
	pause -= arc4random_uniform(pause / 2 / NS_PER_MS) * NS_PER_MS;
	return sink_sleep(sink, pause);
}
