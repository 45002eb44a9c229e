#include "exporters/endpoint.h"

#include <pthread.h>

#include "common/base/text.h"
#include "exporters/settings.h"

DEFINE_AUTO(CURLU *, curl_url_cleanup)

static const char *url_part(struct endpoint *endpoint, CURLU *url, CURLUPart what)
{
	char *part = NULL;

	if (curl_url_get(url, what, &part, 0))
		return NULL;

	const char *copy = arena_strdup(&endpoint->sink->arena, part);

	curl_free(part);
	return copy;
}

static bool parse_url(struct endpoint *endpoint, const char *const *schemes)
{
	AUTO(curl_url_cleanup) CURLU *url = curl_url();

	if (curl_url_set(url, CURLUPART_URL, endpoint->url, CURLU_NON_SUPPORT_SCHEME))
		return false;
	endpoint->scheme = url_part(endpoint, url, CURLUPART_SCHEME);
	endpoint->host = url_part(endpoint, url, CURLUPART_HOST);
	endpoint->port = url_part(endpoint, url, CURLUPART_PORT);
	if (!endpoint->scheme || !endpoint->host || word_index(endpoint->scheme, schemes) < 0)
		return false;
	endpoint->origin =
		arena_printf(&endpoint->sink->arena, "%s://%s%s%s", endpoint->scheme,
			     endpoint->host, endpoint->port ? ":" : "", endpoint->port ?: "");
	/* Without the password, so that a new one keeps the cursor. */
	endpoint->sink->destination = arena_printf(&endpoint->sink->arena, "%s%s", endpoint->origin,
						   url_part(endpoint, url, CURLUPART_PATH) ?: "");
	return true;
}

int endpoint_configure(struct endpoint *endpoint, struct sink *sink, const struct config *config,
		       const struct yaml *node, const char *const *schemes, const char *example,
		       struct error *err)
{
	struct arena *arena = &sink->arena;
	const char *url = NULL;

	endpoint->sink = sink;
	endpoint->verify = true;
	if (setting_secret(arena, config, node, "url", &url, err))
		return -EINVAL;
	if (url && yaml_get(node, "url"))
		return yaml_error(yaml_get(node, "url"), err, "the url is given twice: keep one");
	if ((!url && setting_required(node, "url", example, &url, err)) ||
	    setting_file(arena, config, yaml_get(node, "ca_file"), &endpoint->ca_file, err) ||
	    setting_file(arena, config, yaml_get(node, "cert_file"), &endpoint->cert_file, err) ||
	    setting_file(arena, config, yaml_get(node, "key_file"), &endpoint->key_file, err) ||
	    yaml_bool(yaml_get(node, "verify"), &endpoint->verify, err))
		return -EINVAL;
	endpoint->url = arena_strdup(arena, url);
	if (!parse_url(endpoint, schemes))
		return yaml_error(yaml_get(node, "url") ?: node, err,
				  "the url is not one that %s can use: write it like \"%s\"",
				  sink->type->name, example);
	return 0;
}

const char *endpoint_url(struct endpoint *endpoint, const char *path)
{
	const char *url = endpoint->url, *query = url + strcspn(url, "?#");
	size_t len = (size_t)(query - url), extra = strlen(path);

	while (url[len - 1] == '/')
		len--;
	if (len > extra && !strncmp(url + len - extra, path, extra))
		path = "";
	return arena_printf(&endpoint->sink->arena, "%.*s%s%s", (int)len, url, path,
			    strchr(path, '?') ? "" : query);
}

static int on_progress(void *arg, curl_off_t download_size UNUSED, curl_off_t downloaded UNUSED,
		       curl_off_t upload_size UNUSED, curl_off_t uploaded UNUSED)
{
	const struct sink *sink = arg;

	return sink->stopping;
}

static void start_curl(void)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
}

static void set_tls(const struct endpoint *endpoint, CURL *curl)
{
	/* libcurl leaves OpenSSL's two variables to its callers. */
	const char *ca_file = endpoint->ca_file ?: getenv("SSL_CERT_FILE");
	const char *ca_folder = endpoint->ca_file ? NULL : getenv("SSL_CERT_DIR");

	if (ca_file)
		curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
	if (ca_folder || endpoint->ca_file)
		curl_easy_setopt(curl, CURLOPT_CAPATH, ca_folder);
	curl_easy_setopt(curl, CURLOPT_SSLCERT, endpoint->cert_file);
	curl_easy_setopt(curl, CURLOPT_SSLKEY, endpoint->key_file);
	curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, (long)endpoint->verify);
	curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, endpoint->verify ? 2L : 0L);
}

CURL *endpoint_handle(struct endpoint *endpoint)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	endpoint->detail[0] = '\0';
	if (endpoint->curl)
		return endpoint->curl;
	pthread_once(&once, start_curl);

	CURL *curl = endpoint->curl = curl_easy_init();

	if (!curl)
		abort();
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, endpoint->detail);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(endpoint->sink->timeout / NS_PER_MS));
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, endpoint->sink);
	/* Keeps cookies in memory: a load balancer sets one to lead back to the same server. */
	curl_easy_setopt(curl, CURLOPT_COOKIEFILE, "");
	set_tls(endpoint, curl);
	return curl;
}

int endpoint_error(const struct endpoint *endpoint, CURLcode code, struct error *err)
{
	const char *cause = *endpoint->detail ? endpoint->detail : curl_easy_strerror(code);
	long os_error = 0;

	if (code == CURLE_COULDNT_CONNECT &&
	    !curl_easy_getinfo(endpoint->curl, CURLINFO_OS_ERRNO, &os_error) && os_error)
		return error_set(err, -EIO, "cannot connect to %s: %s", endpoint->origin,
				 strerror((int)os_error));
	return error_set(
		err, -EIO, "%s: %s%s", endpoint->origin, cause,
		code == CURLE_PEER_FAILED_VERIFICATION ?
			"; check the host name, and name the certificate's authority in ca_file" :
			"");
}

void endpoint_close(struct endpoint *endpoint)
{
	if (endpoint->curl)
		curl_easy_cleanup(MOVE(endpoint->curl));
}
