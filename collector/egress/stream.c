#include "collector/egress/stream.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

#include "common/base/text.h"
#include "common/linux/ip.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyz0123456789.-_"
#define METHOD_MAX 32
#define HTTP_PORT 80

#define TLS_FIRST_TYPE 20
#define TLS_HANDSHAKE 22
#define TLS_LAST_TYPE 23
#define TLS_MAJOR 3
#define TLS_CLIENT_HELLO 1
#define TLS_VERSION_AND_RANDOM 34
#define TLS_SERVER_NAME 0

#define SOCKS_CONNECT 1
#define SOCKS_PASSWORD 1
#define SOCKS_REPLY_BYTES 2
#define SOCKS_IP4 1
#define SOCKS_NAME 3
#define SOCKS_IP6 4

struct span {
	const char *at;
	size_t len;
};

static bool span_is(struct span text, const char *word)
{
	return text.len == strlen(word) && !strncasecmp(text.at, word, text.len);
}

static bool is_among(char byte, const char *bytes)
{
	return byte && strchr(bytes, byte);
}

static bool is_blank(char byte)
{
	return is_among(byte, " \t\r\v\f");
}

static bool is_token(char byte)
{
	return isalnum((unsigned char)byte) || is_among(byte, "!#$%&'*+-.^_`|~");
}

static struct span span_after(struct span text, size_t len)
{
	return (struct span){ text.at + len, text.len - len };
}

/* The number of bytes before the first that is one of those. */
static size_t span_until(struct span text, const char *bytes)
{
	size_t len = 0;

	while (len < text.len && !is_among(text.at[len], bytes))
		len++;
	return len;
}

static struct span span_trim(struct span text)
{
	while (text.len && is_blank(text.at[0]))
		text = span_after(text, 1);
	while (text.len && is_blank(text.at[text.len - 1]))
		text.len--;
	return text;
}

/* Digits and nothing else, few enough that the number and any offset added to it fit. */
static bool span_number(struct span text, unsigned int base, uint64_t *number)
{
	*number = 0;
	for (size_t i = 0; i < text.len; i++) {
		int digit = tolower((unsigned char)text.at[i]);

		if (base == 16 ? !isxdigit(digit) : !isdigit(digit))
			return false;
		*number = *number * base + (isdigit(digit) ? digit - '0' : digit - 'a' + 10);
	}
	return text.len && text.len <= 15;
}

/* Once the destination is unreadable, nothing after it can be trusted to be read right either. */
static void unreadable(struct stream_step *step, enum named_by named_by)
{
	step->behind_proxy = step->next.to_proxy;
	step->named_by = step->behind_proxy ? NAMED_BY_PROXY : named_by;
	step->host[0] = '\0';
	step->port = -1;
	step->length = STREAM_REST;
}

/* Only a proxy that has not been told where to go can still be told by an unknown protocol. */
static void unknown_protocol(struct stream_step *step)
{
	if (step->next.to_proxy && !step->next.in_tunnel)
		unreadable(step, NAMED_BY_PROXY);
	step->length = STREAM_REST;
}

/* Returns false, with the step unreadable, unless the text is a plain name or an address. */
static bool host_set(struct stream_step *step, enum named_by named_by, struct span text, int port)
{
	char *host = step->host;
	uint8_t ip[IP_BYTES];
	struct in_addr ip4;

	if (text.len && text.at[text.len - 1] == '.')
		text.len--;
	if (!text.len || text.len >= STREAM_NAME_SIZE || memchr(text.at, '\0', text.len)) {
		unreadable(step, named_by);
		return false;
	}
	for (size_t i = 0; i < text.len; i++)
		host[i] = (char)tolower((unsigned char)text.at[i]);
	host[text.len] = '\0';
	if (ip_parse(host, ip)) {
		ip_format(ip, host);
	} else if (host[strspn(host, NAME_BYTES)]) {
		unreadable(step, named_by);
		return false;
	} else if (inet_aton(host, &ip4)) {
		/* A proxy takes 2130706433 and 0x7f.1 for addresses, so the rules must too. */
		ip_map4(ip, &ip4);
		ip_format(ip, host);
	}
	step->named_by = named_by;
	step->behind_proxy = step->next.to_proxy;
	step->port = port;
	return true;
}

/* HOST, HOST:PORT or [ADDRESS]:PORT. */
static bool authority_set(struct stream_step *step, enum named_by named_by, struct span text,
			  int port)
{
	struct span host = { text.at, span_until(text, ":") }, rest = span_after(text, host.len);
	size_t bracket = span_until(text, "]");
	uint64_t number;

	if (text.len && text.at[0] == '[' && bracket < text.len) {
		host = (struct span){ text.at + 1, bracket - 1 };
		rest = span_after(text, bracket + 1);
	}
	if (rest.len && (rest.at[0] != ':' || !span_number(span_after(rest, 1), 10, &number) ||
			 number > UINT16_MAX)) {
		unreadable(step, named_by);
		return false;
	}
	return host_set(step, named_by, host, rest.len ? (int)number : port);
}

/* Takes a field that its length precedes. */
static struct cursor vector_take(struct cursor *in, size_t length_bytes)
{
	size_t len = cursor_be(in, length_bytes);

	return cursor_over(cursor_take(in, len), len);
}

static struct span span_of(struct cursor bytes)
{
	return (struct span){ (const char *)bytes.at, cursor_left(&bytes) };
}

/* Returns false if the bytes end before the server name, or the lack of one, is known. */
static bool hello_read(struct cursor in, struct stream_step *step)
{
	cursor_take(&in, TLS_VERSION_AND_RANDOM);
	vector_take(&in, 1); /* the session */
	vector_take(&in, 2); /* the ciphers */
	vector_take(&in, 1); /* the compression methods */
	cursor_take(&in, 2); /* the length of the extensions, which run to the end */
	while (cursor_left(&in)) {
		uint64_t type = cursor_be(&in, 2);
		struct cursor extension = vector_take(&in, 2);

		if (in.bad || type != TLS_SERVER_NAME)
			continue;
		struct cursor names = vector_take(&extension, 2);
		uint64_t name_type = cursor_be(&names, 1);
		struct cursor name = vector_take(&names, 2);

		if (names.bad || name_type || cursor_left(&names) || cursor_left(&extension))
			unreadable(step, NAMED_BY_TLS);
		else
			host_set(step, NAMED_BY_TLS, span_of(name), -1);
		return true;
	}
	return false;
}

/* A hello may be cut into any number of records, at any byte. */
static void tls_read(struct cursor in, struct stream_step *step)
{
	AUTO(buf_free) struct buf hello = { 0 };
	bool other_record = false;

	/* What is asked of a proxy over TLS cannot be seen. */
	if (step->next.to_proxy && !step->next.in_tunnel) {
		unknown_protocol(step);
		return;
	}
	while (cursor_left(&in) && !other_record) {
		other_record = cursor_be(&in, 1) != TLS_HANDSHAKE;
		cursor_take(&in, 2);

		size_t len = cursor_be(&in, 2);

		len = MIN(len, cursor_left(&in));
		if (!other_record)
			buf_add(&hello, cursor_take(&in, len), len);
	}
	struct cursor message = cursor_over(hello.data, hello.len);
	uint64_t type = cursor_be(&message, 1), len = cursor_be(&message, 3);
	bool is_hello = message.bad || type == TLS_CLIENT_HELLO;
	bool whole = !message.bad && cursor_left(&message) >= len;
	struct cursor body = cursor_over(message.at, MIN(len, cursor_left(&message)));

	step->certain = true;
	if (is_hello && (hello_read(body, step) || whole))
		step->length = STREAM_REST;
	else if (!is_hello || other_record)
		unreadable(step, NAMED_BY_TLS);
}

static void tunnel_begin(struct stream_step *step, size_t length)
{
	step->length = length;
	step->next.in_tunnel = true;
	/* A server may drop bytes that came before its reply, and read a second request. */
	step->next.phase = step->next.hasty ? STREAM_LOST : STREAM_FIRST;
}

static void socks_address_set(struct stream_step *step, const void *address, size_t len, int port)
{
	char text[INET6_ADDRSTRLEN];
	uint8_t ip[IP_BYTES];

	if (len == IP_BYTES)
		memcpy(ip, address, len);
	else
		ip_map4(ip, address);
	ip_format(ip, text);
	host_set(step, NAMED_BY_PROXY, (struct span){ text, strlen(text) }, port);
}

static void socks5_greeting_read(struct cursor in, const struct stream_input *input,
				 struct stream_step *step)
{
	cursor_take(&in, 1);

	struct cursor methods = vector_take(&in, 1);

	if (in.bad)
		return;
	if (!cursor_left(&methods)) {
		unknown_protocol(step);
		return;
	}
	step->length = input->len - cursor_left(&in);
	step->next.phase = STREAM_SOCKS;
	step->next.replies_due = SOCKS_REPLY_BYTES;
}

/* Many protocols start with a 5, so the peer counts as a proxy only from its second message on. */
static void socks5_read(struct cursor in, const struct stream_input *input,
			struct stream_step *step)
{
	uint64_t version = cursor_be(&in, 1);

	step->next.hasty |= input->received < step->next.replies_due;
	if (version == SOCKS_PASSWORD && step->next.replies_due == SOCKS_REPLY_BYTES) {
		vector_take(&in, 1);
		vector_take(&in, 1);
		step->length = in.bad ? 0 : input->len - cursor_left(&in);
		step->next.replies_due += SOCKS_REPLY_BYTES;
		return;
	}
	uint64_t command = cursor_be(&in, 1), reserved = cursor_be(&in, 1),
		 type = cursor_be(&in, 1);
	bool known_type = type == SOCKS_IP4 || type == SOCKS_NAME || type == SOCKS_IP6;

	if (version != 5 || (!in.bad && (reserved || !known_type))) {
		unknown_protocol(step);
		return;
	}
	step->certain = !in.bad;

	size_t len = type == SOCKS_IP4 ? 4 : IP_BYTES;

	if (type == SOCKS_NAME)
		len = cursor_be(&in, 1);

	const char *address = cursor_take(&in, len);
	int port = (int)cursor_be(&in, 2);

	if (in.bad)
		return;
	step->next.to_proxy = true;
	tunnel_begin(step, input->len - cursor_left(&in));
	if (command != SOCKS_CONNECT)
		unreadable(step, NAMED_BY_PROXY); /* listening and datagrams have no one target */
	else if (type == SOCKS_NAME)
		host_set(step, NAMED_BY_PROXY, (struct span){ address, len }, port);
	else
		socks_address_set(step, address, len, port);
}

static struct span string_take(struct cursor *in)
{
	size_t len = strnlen((const char *)in->at, cursor_left(in));

	return (struct span){ cursor_take(in, len + 1), len };
}

static void socks4_read(struct cursor in, const struct stream_input *input,
			struct stream_step *step)
{
	cursor_take(&in, 1);
	if (cursor_left(&in) && cursor_be(&in, 1) != SOCKS_CONNECT) {
		unknown_protocol(step);
		return;
	}
	int port = (int)cursor_be(&in, 2);
	const uint8_t *ip = cursor_take(&in, 4);
	bool by_name = ip && !ip[0] && !ip[1] && !ip[2] && ip[3]; /* SOCKS4a */
	struct span name = string_take(&in); /* the user */

	if (by_name)
		name = string_take(&in);
	if (in.bad)
		return;
	/* Its two fixed bytes say little, and a real client sends nothing more until the reply. */
	if (cursor_left(&in)) {
		unknown_protocol(step);
		return;
	}
	step->next.to_proxy = true;
	tunnel_begin(step, input->len);
	if (by_name)
		host_set(step, NAMED_BY_PROXY, name, port);
	else
		socks_address_set(step, ip, 4, port);
}

/* Takes a line without its end. False if there is no whole line. */
static bool line_take(struct span *rest, struct span *line)
{
	const char *end = memchr(rest->at, '\n', rest->len);

	if (!end)
		return false;
	*line = (struct span){ rest->at, end - rest->at };
	*rest = span_after(*rest, line->len + 1);
	if (line->len && line->at[line->len - 1] == '\r')
		line->len--;
	return true;
}

/* Some parsers end a line at these, and others do not. */
static bool line_is_ambiguous(struct span line)
{
	return memchr(line.at, '\r', line.len) || memchr(line.at, '\0', line.len);
}

struct head {
	struct span host; /* at is NULL without the header */
	bool has_length, chunked;
	uint64_t length;
	bool ambiguous, whole;
};

static void header_read(struct span line, struct head *head)
{
	struct span name = { line.at, 0 };

	while (name.len < line.len && is_token(line.at[name.len]))
		name.len++;
	if (name.len == line.len || line.at[name.len] != ':' || line_is_ambiguous(line)) {
		head->ambiguous = true;
		return;
	}
	struct span value = span_trim(span_after(line, name.len + 1));

	if (span_is(name, "host")) {
		head->ambiguous |=
			head->host.at && (value.len != head->host.len ||
					  memcmp(value.at, head->host.at, value.len) != 0);
		head->host = value;
	} else if (span_is(name, "content-length")) {
		uint64_t before = head->length;

		head->ambiguous |= !span_number(value, 10, &head->length) || head->chunked ||
				   (head->has_length && head->length != before);
		head->has_length = true;
	} else if (span_is(name, "transfer-encoding")) {
		head->ambiguous |= !span_is(value, "chunked") || head->has_length || head->chunked;
		head->chunked = true;
	}
}

static struct head head_take(struct span *rest)
{
	struct head head = { 0 };

	for (struct span line; !head.whole && line_take(rest, &line);) {
		head.whole = !line.len;
		if (line.len)
			header_read(line, &head);
	}
	return head;
}

/* The scheme's length, if the target is a whole URL. */
static size_t url_scheme(struct span target)
{
	size_t len = span_until(target, ":/?");

	return target.len >= len + 3 && !memcmp(target.at + len, "://", 3) ? len : 0;
}

static bool url_set(struct stream_step *step, struct span target)
{
	struct span scheme = { target.at, url_scheme(target) };
	struct span authority = span_after(target, scheme.len + 3);
	int port = HTTP_PORT;

	if (span_is(scheme, "https"))
		port = 443;
	else if (span_is(scheme, "ftp"))
		port = 21;
	/* Proxies disagree on whether "?" and "#" end it, so with either it is no name. */
	authority.len = span_until(authority, "/");

	size_t user = span_until(authority, "@?#\\");

	if (user < authority.len && authority.at[user] == '@')
		authority = span_after(authority, user + 1);
	return authority_set(step, NAMED_BY_PROXY, authority, port);
}

static bool method_is_known(struct span method)
{
	static const char *const methods[] = { "CONNECT", "GET",    "HEAD",    "POST",
					       "PUT",	  "DELETE", "OPTIONS", "PATCH" };

	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (span_is(method, methods[i]))
			return true;
	return false;
}

struct request_line {
	struct span method, target;
	bool is_tunnel, is_url;
	bool ambiguous;
};

/* False if it is no HTTP request. It takes all that a lenient proxy would, even without a version.
 */
static bool request_line_split(struct span line, struct request_line *request)
{
	struct span rest = span_trim(span_after(line, request->method.len));
	struct span target = { rest.at, span_until(rest, " \t\r\v\f") };
	struct span version = span_trim(span_after(rest, target.len));
	bool has_version = version.len >= 5 && span_is((struct span){ version.at, 5 }, "HTTP/");

	request->target = target;
	request->is_tunnel = span_is(request->method, "CONNECT");
	request->is_url = !request->is_tunnel && url_scheme(target);
	request->ambiguous = !has_version || line_is_ambiguous(line) ||
			     span_until(version, " \t\v\f") < version.len;
	if (has_version || memmem(version.at, version.len, "HTTP/", 5))
		return true;
	/* Other protocols have lines such as "GET key", "OPTIONS rtsp://…" and "CONNECT {…}". */
	if (request->is_tunnel)
		return target.len && target.at[0] != '{';
	return request->is_url && !version.len && method_is_known(request->method);
}

/* rest follows the request line, and so begins with the headers. */
static void request_read(const struct request_line *request, struct span rest,
			 const struct stream_input *input, struct stream_step *step)
{
	struct head head = head_take(&rest);
	bool for_proxy = step->next.to_proxy && !step->next.in_tunnel, readable = true;
	size_t length = input->len - rest.len;

	step->certain = true;
	if (request->is_tunnel || request->is_url) {
		step->next.to_proxy = true;
		step->next.in_tunnel = false;
	}
	if (request->ambiguous || head.ambiguous ||
	    (request->is_tunnel && (head.length || head.chunked)) ||
	    (for_proxy && !request->is_tunnel && !request->is_url && head.whole && !head.host.at)) {
		unreadable(step, NAMED_BY_HTTP);
		return;
	}
	if (request->is_tunnel) {
		readable = authority_set(step, NAMED_BY_PROXY, request->target, 443);
	} else if (request->is_url) {
		readable = url_set(step, request->target);
	} else if (head.host.len || (head.host.at && for_proxy)) {
		/* A proxy that is given only a path goes by this header. To a server, its port is
		 * just text. */
		readable = authority_set(step, NAMED_BY_HTTP, head.host, HTTP_PORT);
		if (!for_proxy)
			step->port = -1;
	}
	if (!readable || !head.whole)
		return;
	if (request->is_tunnel) {
		tunnel_begin(step, length);
	} else if (step->next.to_proxy || input->follows_host) {
		step->length = length + head.length;
		step->next.phase = head.chunked ? STREAM_CHUNK : STREAM_REQUEST;
	} else {
		step->length = STREAM_REST;
	}
}

static void http_read(struct span rest, const struct stream_input *input, struct stream_step *step)
{
	struct request_line request = { 0 };
	struct span line;

	/* Servers pass over empty lines before a request. */
	while (rest.len && (is_blank(rest.at[0]) || rest.at[0] == '\n'))
		rest = span_after(rest, 1);
	request.method.at = rest.at;
	while (request.method.len < rest.len && is_token(rest.at[request.method.len]))
		request.method.len++;
	if (request.method.len == rest.len && rest.len <= METHOD_MAX)
		return;
	if (!request.method.len || request.method.len > METHOD_MAX ||
	    !is_blank(rest.at[request.method.len])) {
		unknown_protocol(step);
		return;
	}
	if (!line_take(&rest, &line)) {
		struct span target = span_trim(span_after(rest, request.method.len));

		/* "GET key" may be all that another protocol says before it waits for an answer. */
		step->certain = span_is(request.method, "CONNECT") ||
				(method_is_known(request.method) &&
				 (!target.len || target.at[0] == '/' || url_scheme(target)));
		return;
	}
	if (request_line_split(line, &request))
		request_read(&request, rest, input, step);
	else
		unknown_protocol(step);
}

/* The lines round the chunks of a body, which must be followed to find the next request. */
static void chunk_read(struct span rest, const struct stream_input *input, struct stream_step *step)
{
	enum stream_phase phase = step->next.phase;
	uint64_t size = 0;
	struct span line;

	if (!line_take(&rest, &line))
		return;

	struct span digits = { line.at, span_until(line, ";") };
	bool ends_well = input->len - rest.len == line.len + 2 && !line_is_ambiguous(line);

	if (!ends_well || (phase == STREAM_CHUNK_END && line.len) ||
	    (phase == STREAM_CHUNK && !span_number(digits, 16, &size))) {
		unreadable(step, NAMED_BY_HTTP);
		return;
	}
	step->length = input->len - rest.len + size;
	if (phase == STREAM_CHUNK)
		step->next.phase = size ? STREAM_CHUNK_END : STREAM_TRAILER;
	else if (phase == STREAM_CHUNK_END)
		step->next.phase = STREAM_CHUNK;
	else if (!line.len)
		step->next.phase = STREAM_REQUEST;
}

static void message_read(const struct stream_input *input, struct stream_step *step)
{
	struct cursor in = cursor_over(input->data, input->len);
	struct span text = span_of(in);
	enum stream_phase phase = step->next.phase;
	uint8_t first = input->data[0];

	if (phase == STREAM_SOCKS) {
		socks5_read(in, input, step);
	} else if (phase == STREAM_CHUNK || phase == STREAM_CHUNK_END || phase == STREAM_TRAILER) {
		chunk_read(text, input, step);
	} else if (phase == STREAM_FIRST && first == 5) {
		socks5_greeting_read(in, input, step);
	} else if (phase == STREAM_FIRST && first == 4) {
		socks4_read(in, input, step);
	} else if (phase == STREAM_FIRST && first >= TLS_FIRST_TYPE && first <= TLS_LAST_TYPE) {
		if (input->len > 1 && input->data[1] == TLS_MAJOR)
			tls_read(in, step);
		else if (input->len > 1)
			unknown_protocol(step);
	} else {
		http_read(text, input, step);
	}
}

void stream_read(const struct stream *stream, const struct stream_input *input,
		 struct stream_step *step)
{
	*step = (struct stream_step){ .next = *stream, .port = -1 };
	if (stream->phase >= STREAM_LOST) {
		unreadable(step, NAMED_BY_HTTP);
		return;
	}
	if (input->len)
		message_read(input, step);
	if (step->length)
		return;
	/* A client of a proxy has no other protocol to speak, so it will send the rest. */
	step->certain |= stream->to_proxy && !stream->in_tunnel && stream->phase <= STREAM_REQUEST;
	if (input->len < STREAM_MESSAGE_MAX)
		return;
	if (step->certain || stream->phase != STREAM_FIRST)
		unreadable(step, NAMED_BY_HTTP);
	else
		unknown_protocol(step);
}

void stream_skip_unknown(const struct stream *stream, struct stream_step *step)
{
	*step = (struct stream_step){ .next = *stream, .port = -1 };
	unknown_protocol(step);
}
