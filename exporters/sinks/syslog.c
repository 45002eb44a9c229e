/*
 * RFC 5424 messages: a datagram each over UDP, and frames over TCP and TLS. Syslog has no
 * acknowledgement, so a stream's record counts once the receiver's kernel has taken it.
 */
#include <linux/sockios.h>
#include <netdb.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "common/base/text.h"
#include "exporters/endpoint.h"

/* With our header, it stays within the 8,096 bytes that rsyslog takes unless told otherwise. */
#define DEFAULT_RECORD_SIZE 7900
#define HOST_MAX 128
#define FACILITY_LOCAL0 16
#define POLL_MS 50
/* Nothing slows a sender of datagrams, and a burst overflows the receiver's socket buffer. */
#define BURST_BYTES (8 << 10)
#define BURST_PAUSE NS_PER_MS
/* Time for a peer to refuse: an ICMP error, or a TLS 1.3 alert about our certificate. */
#define REFUSAL_WAIT_MS 100

static const char *const facilities[] = {
	"kern",	  "user",     "mail",	"daemon", "auth",   "syslog", "lpr",   "news",	 "uucp",
	"cron",	  "authpriv", "ftp",	"ntp",	  "audit",  "alert",  "clock", "local0", "local1",
	"local2", "local3",   "local4", "local5", "local6", "local7", NULL,
};

/* The two of RFC 6587. No format has a newline within a record. */
enum framing {
	FRAMING_OCTET_COUNTING,
	FRAMING_NEWLINE,
};

static const char *const framings[] = { "octet-counting", "newline", NULL };

/* info, notice, warning, err, crit. */
static const int severities[LEVEL_COUNT] = { 6, 6, 5, 4, 3, 2 };

struct syslog_sink {
	struct endpoint endpoint;
	const char *port;
	int facility, framing;
	curl_socket_t stream; /* libcurl's, while the endpoint has a handle */
	struct buf message, frames;
};

static int syslog_configure(struct sink *sink, const struct config *config, const struct yaml *node,
			    struct error *err)
{
	static const char *const schemes[] = { "udp", "tcp", "tls", NULL };
	struct syslog_sink *self = sink->self;

	self->facility = FACILITY_LOCAL0;
	if (endpoint_configure(&self->endpoint, sink, config, node, schemes, "tls://localhost:6514",
			       err) ||
	    yaml_word(yaml_get(node, "facility"), "facility", facilities, &self->facility, err) ||
	    yaml_word(yaml_get(node, "framing"), "framing", framings, &self->framing, err))
		return -EINVAL;
	self->port = self->endpoint.port ?: streq(self->endpoint.scheme, "tls") ? "6514" : "514";
	sink->max_record_size = sink->max_record_size ?: DEFAULT_RECORD_SIZE;
	return 0;
}

static void make_message(struct syslog_sink *self, const struct record *record)
{
	struct buf *out = &self->message;
	char time[TIME_TEXT_SIZE];

	time_format(time, record->time);
	buf_truncate(out, 0);
	/* The protocol allows six digits of a second, and only visible ASCII in a host's name. */
	buf_printf(out, "<%d>1 %.26sZ ", self->facility * 8 + severities[record->level], time);
	for (const char *at = record->host; *at && at < record->host + HOST_MAX; at++)
		buf_add_char(out, *at > ' ' && *at <= '~' ? *at : (char)'_');
	buf_printf(out, "%s cgwarden - %s - ", *record->host ? "" : "-", kind_names[record->kind]);
	buf_add(out, record->data, record->len);
}

static int open_datagrams(const struct syslog_sink *self, struct error *err)
{
	const char *host = self->endpoint.host;
	AUTO(free) char *name = *host == '[' ? xstrndup(host + 1, strlen(host) - 2) : xstrdup(host);
	struct addrinfo hints = { .ai_socktype = SOCK_DGRAM }, *found;
	int ret = getaddrinfo(name, self->port, &hints, &found);

	if (ret)
		return error_set(err, -EIO, "cannot resolve %s: %s", name, gai_strerror(ret));

	/* Nothing tells which address has a listener, and more of them listen on IPv4. */
	const struct addrinfo *address = found;

	while (address->ai_family != AF_INET && address->ai_next)
		address = address->ai_next;

	AUTO(close) int fd = socket(address->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, address->ai_addr, address->ai_addrlen))
		ret = error_set(err, -EIO, "cannot reach %s: %s", self->endpoint.origin,
				strerror(errno));
	freeaddrinfo(found);
	return ret ?: MOVE_FD(fd);
}

static int send_datagrams(struct sink *sink, struct delivery *delivery)
{
	struct syslog_sink *self = sink->self;
	AUTO(close) int fd = open_datagrams(self, &delivery->err);
	socklen_t size = sizeof(int);
	size_t burst = 0;
	int code = 0;

	if (fd < 0)
		return fd;
	for (size_t i = 0; i < delivery->count && !code; i++) {
		make_message(self, delivery->records[i]);
		if (send(fd, self->message.data, self->message.len, 0) < 0)
			code = errno;
		if (code == EMSGSIZE) {
			record_refuse(
				delivery->records[i],
				"too large for a datagram: lower max_record_size, or use tcp");
			code = 0;
		}
		burst += self->message.len;
		if (burst >= BURST_BYTES && sink_sleep(sink, BURST_PAUSE))
			burst = 0;
	}
	if (!code && poll(&(struct pollfd){ .fd = fd }, 1, REFUSAL_WAIT_MS / 10) > 0)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &size);
	if (code)
		return error_set(&delivery->err, -EIO, "cannot send to %s: %s",
				 self->endpoint.origin, strerror(code));
	return 0;
}

/* A receiver sends nothing but TLS housekeeping, so this reads only to learn of a close. */
static CURLcode check_stream(struct syslog_sink *self)
{
	char ignored[4096];
	size_t len = 0;
	CURLcode code = curl_easy_recv(self->endpoint.curl, ignored, sizeof(ignored), &len);

	if (code == CURLE_AGAIN)
		return CURLE_OK;
	if (!code && !len)
		snprintf(self->endpoint.detail, sizeof(self->endpoint.detail),
			 "the receiver closed the connection");
	return code ?: len ? CURLE_OK : CURLE_RECV_ERROR;
}

/* libcurl connects, and shakes hands as for HTTPS; the bytes after that are ours. */
static CURLcode open_stream(struct syslog_sink *self)
{
	struct endpoint *endpoint = &self->endpoint;
	bool tls = streq(endpoint->scheme, "tls");

	if (endpoint->curl && !check_stream(self))
		return CURLE_OK;
	endpoint_close(endpoint);

	AUTO(free)
	char *url = xprintf("%s://%s:%s", tls ? "https" : "http", endpoint->host, self->port);
	CURL *curl = endpoint_handle(endpoint);

	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_SSL_ENABLE_ALPN, 0L);
	curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);

	CURLcode code = curl_easy_perform(curl) ?:
				curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &self->stream);

	if (code || !tls)
		return code;
	sink_sleep(endpoint->sink, REFUSAL_WAIT_MS * NS_PER_MS);
	return check_stream(self);
}

/* Ends when the peer's kernel has acknowledged every byte. */
static CURLcode write_frames(struct sink *sink)
{
	struct syslog_sink *self = sink->self;
	int64_t deadline = clock_monotonic_ns() + sink->timeout;

	for (size_t done = 0; !sink->stopping && clock_monotonic_ns() < deadline;) {
		bool writing = done < self->frames.len;
		int unacknowledged = 0;
		size_t sent = 0;
		CURLcode code =
			writing ? curl_easy_send(self->endpoint.curl, self->frames.data + done,
						 self->frames.len - done, &sent) :
				  check_stream(self);

		if (code && code != CURLE_AGAIN)
			return code;
		done += sent;
		if (!writing && (ioctl(self->stream, SIOCOUTQ, &unacknowledged) || !unacknowledged))
			return CURLE_OK;
		if (!sent)
			poll(&(struct pollfd){ .fd = self->stream,
					       .events = writing ? POLLOUT : POLLIN },
			     1, writing ? POLL_MS : 1);
	}
	return CURLE_OPERATION_TIMEDOUT;
}

static int send_stream(struct sink *sink, struct delivery *delivery)
{
	struct syslog_sink *self = sink->self;

	buf_truncate(&self->frames, 0);
	for (size_t i = 0; i < delivery->count; i++) {
		make_message(self, delivery->records[i]);
		if (self->framing == FRAMING_OCTET_COUNTING)
			buf_printf(&self->frames, "%zu ", self->message.len);
		buf_add(&self->frames, self->message.data, self->message.len);
		if (self->framing == FRAMING_NEWLINE)
			buf_add_char(&self->frames, '\n');
	}

	CURLcode code = open_stream(self) ?: write_frames(sink);

	if (!code)
		return 0;
	endpoint_error(&self->endpoint, code, &delivery->err);
	endpoint_close(&self->endpoint);
	return -EIO;
}

static int syslog_send(struct sink *sink, struct delivery *delivery)
{
	const struct syslog_sink *self = sink->self;
	int ret = streq(self->endpoint.scheme, "udp") ? send_datagrams(sink, delivery) :
							send_stream(sink, delivery);

	if (!ret)
		delivery_accept(delivery);
	return ret;
}

static void syslog_close(struct sink *sink)
{
	struct syslog_sink *self = sink->self;

	endpoint_close(&self->endpoint);
	buf_free(&self->message);
	buf_free(&self->frames);
}

const struct sink_type syslog_sink = {
	.name = "syslog",
	.keys = (const char *const[]){ ENDPOINT_KEYS, "facility", "framing", NULL },
	.self_size = sizeof(struct syslog_sink),
	.batch_records = 2000,
	.batch_bytes = 1 << 20,
	.configure = syslog_configure,
	.send = syslog_send,
	.close = syslog_close,
};
