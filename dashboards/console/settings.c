#include "dashboards/console/settings.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdio.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/protocol/broker.h"

#define PEM_MAX_BYTES (1 << 20)

DEFINE_AUTO(struct addrinfo *, freeaddrinfo)
DEFINE_AUTO(BIO *, BIO_free)
DEFINE_AUTO(X509 *, X509_free)
DEFINE_AUTO(EVP_PKEY *, EVP_PKEY_free)

bool authority_split(const char *text, char host[NI_MAXHOST], int *port)
{
	AUTO(free) char *copy = xstrndup(text, strcspn(text, "/"));
	bool bracketed = copy[0] == '[';
	char *name = copy + bracketed, *end = strchrnul(name, bracketed ? ']' : ':');
	const char *rest = bracketed && *end ? end + 1 : end;
	int64_t number = -1;

	if ((bracketed && !*end) || end - name >= NI_MAXHOST)
		return false;
	if (*rest && (*rest != ':' || int_parse(rest + 1, &number) || number < 0 || number > 65535))
		return false;
	*end = '\0';
	snprintf(host, NI_MAXHOST, "%s", name);
	*port = (int)number;
	return true;
}

const char *url_authority(const char *url)
{
	return skip_prefix(url, "http://") ?: skip_prefix(url, "https://");
}

/* A port alone stays on loopback: opening up takes an address, written out. */
static int parse_listen(const char *text, struct console_settings *settings, struct error *err)
{
	int64_t port;
	AUTO(free) char *full = xprintf("%s%s", int_parse(text, &port) ? "" : ":", text);

	if (!authority_split(full, settings->host, &settings->port) || settings->port < 0 ||
	    strchr(full, '/'))
		return error_set(err, -EINVAL,
				 "cannot listen on \"%s\": write ADDRESS:PORT, as in %s", text,
				 CONSOLE_DEFAULT_LISTEN);
	if (!settings->host[0])
		snprintf(settings->host, sizeof(settings->host), "127.0.0.1");
	return 0;
}

static int parse_url(const struct yaml *node, struct buf *out, struct error *err)
{
	const char *url = NULL;
	char host[NI_MAXHOST];
	int port, code = yaml_str(node, &url, err);

	if (code || !url)
		return code;
	if (!url_authority(url) || !authority_split(url_authority(url), host, &port) || !host[0] ||
	    strpbrk(url, "#? \n"))
		return yaml_error(node, err, "url must be like https://warden.example.com");
	buf_add_str(out, url);
	while (out->data[out->len - 1] == '/')
		buf_truncate(out, out->len - 1);
	return 0;
}

static int read_pem(const struct config *config, const char *key, struct buf *pem,
		    struct error *err)
{
	const struct yaml *node = yaml_get(config->console, key);
	AUTO(free) char *path = NULL;
	const char *name = NULL;
	int code = yaml_str(node, &name, err);

	if (code)
		return code;
	if (!name)
		return yaml_error(config->console, err, "TLS needs both cert_file and key_file");
	path = config_path(config, name);
	code = file_read(AT_FDCWD, broker_readable(path), PEM_MAX_BYTES, pem);
	return code ? yaml_error(node, err, "%s: %s", path, strerror(-code)) : 0;
}

/* The server's library would only say that it cannot start. Returns what is wrong, or NULL. */
static const char *key_pair_fault(const struct console_settings *settings)
{
	AUTO(BIO_free) BIO *chain = BIO_new_mem_buf(buf_str(&settings->certificate), -1);
	AUTO(BIO_free) BIO *secret = BIO_new_mem_buf(buf_str(&settings->key), -1);
	AUTO(X509_free) X509 *certificate = PEM_read_bio_X509(chain, NULL, NULL, NULL);
	AUTO(EVP_PKEY_free) EVP_PKEY *key = PEM_read_bio_PrivateKey(secret, NULL, NULL, "");
	bool match = certificate && key && X509_check_private_key(certificate, key) == 1;

	ERR_clear_error();
	if (!certificate)
		return "cert_file must hold a certificate in PEM form";
	if (!key)
		return "key_file must hold a private key in PEM form, without a passphrase";
	return match ? NULL : "key_file is not the key of the certificate in cert_file";
}

static int parse_tls(const struct config *config, const struct yaml *section,
		     struct console_settings *settings, struct error *err)
{
	const char *fault;
	int code;

	if (!yaml_get(section, "cert_file") && !yaml_get(section, "key_file"))
		return 0;
	code = read_pem(config, "cert_file", &settings->certificate, err);
	if (!code)
		code = read_pem(config, "key_file", &settings->key, err);
	if (code)
		return code;
	fault = key_pair_fault(settings);
	return fault ? yaml_error(section, err, "%s", fault) : 0;
}

int console_settings_parse(const struct config *config, const char *listen,
			   struct console_settings *settings, struct error *err)
{
	static const char *const keys[] = {
		"listen", "url", "hosts", "cert_file", "key_file", NULL
	};
	const struct yaml *section = config ? config->console : NULL, *node;
	const char *address = CONSOLE_DEFAULT_LISTEN;
	struct error cause;
	int code = yaml_check_keys(section, keys, err);

	if (code)
		return code;
	node = yaml_get(section, "listen");
	settings->listen_given = listen || node;
	code = yaml_str(node, &address, err)					       ?:
		       parse_url(yaml_get(section, "url"), &settings->url, err)	       ?:
		       yaml_strings(yaml_get(section, "hosts"), &settings->hosts, err) ?:
		       parse_tls(config, section, settings, err);
	if (code)
		return code;
	if (listen || !node)
		return parse_listen(listen ?: address, settings, err);
	return parse_listen(address, settings, &cause) ? yaml_error(node, err, "%s", cause.text) :
							 0;
}

void console_settings_free(struct console_settings *settings)
{
	buf_free(&settings->url);
	buf_free(&settings->hosts);
	buf_free(&settings->certificate);
	buf_free(&settings->key);
}

static void default_url(struct console_settings *settings)
{
	const char *host = settings->host;
	char own[NI_MAXHOST] = "";

	if (streq(host, "0.0.0.0") || streq(host, "::"))
		host = gethostname(own, sizeof(own) - 1) ? "localhost" : own;
	buf_printf(&settings->url, strchr(host, ':') ? "%s://[%s]:%d" : "%s://%s:%d",
		   settings->key.len ? "https" : "http", host, settings->port);
}

static bool address_is_loopback(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
	return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
}

int console_settings_listen(struct console_settings *settings, struct error *err)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	AUTO(free) char *port = xprintf("%d", settings->port);
	AUTO(freeaddrinfo) struct addrinfo *found = NULL;
	AUTO(close) int fd = -1;
	struct sockaddr_in6 bound = { 0 }; /* an IPv4 address has its port in the same place */
	socklen_t len = sizeof(bound);
	int on = 1, code = getaddrinfo(settings->host, port, &hints, &found);

	if (code)
		return error_set(err, -EINVAL, "console: cannot listen on %s: %s", settings->host,
				 gai_strerror(code));
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(fd, found->ai_addr, found->ai_addrlen) || listen(fd, SOMAXCONN) ||
	    getsockname(fd, (struct sockaddr *)&bound, &len))
		return error_set(err, -errno, "console: cannot listen on %s port %s: %s; %s",
				 settings->host, port, strerror(errno),
				 errno == EACCES ? "take a port above 1023" :
						   "take another address");
	if (!settings->key.len && !address_is_loopback(found->ai_addr))
		log_line(
			"console: tokens cross the network in the clear; set cert_file and key_file");
	settings->port = ntohs(bound.sin6_port);
	if (!settings->url.len)
		default_url(settings);
	return MOVE_FD(fd);
}
