/* Destinations in a connection's bytes, and DNS answers in several segments. */
#include "collector/egress/stream.h"
#include "collector/tracer/dns_stream.h"
#include "tests/unit/unit.h"

#define BYTES(text) text, sizeof(text) - 1
#define TUNNEL "CONNECT a.test:443 HTTP/1.1\r\n\r\n"
#define CHUNKED "PUT http://a.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
#define HELLO_START                        \
	"\x03\x03"                         \
	"0123456789abcdef0123456789abcdef" \
	"\0\0\2\x13\1\1\0"
#define HELLO(name6) "\x16\3\1\0\x3e\1\0\0\x3a" HELLO_START "\0\x0f\0\0\0\x0b\0\x09\0\0\6" name6

enum {
	TO_PROXY = 1,
	UNANSWERED = 2
};

/* Each name as SOURCE:HOST[:PORT], "?" if unreadable, and then "open" or "more". */
static const struct row {
	const char *bytes;
	size_t len;
	const char *expected;
	int flags;
} rows[] = {
	{ BYTES(TUNNEL), "proxy:a.test:443 more" },
	{ BYTES("\r\nconnect\tA.Test.:8443  HTTP/1.0\n\n"), "proxy:a.test:8443 more" },
	{ BYTES("CONNECT [2001:DB8:0::1]:22 HTTP/1.1\r\n\r\nSSH-2.0\r\n"),
	  "proxy:2001:db8::1:22 open" },
	{ BYTES("CONNECT 0xc0.0.513:80 HTTP/1.1\r\n\r\n"), "proxy:192.0.2.1:80 more" },
	{ BYTES(TUNNEL HELLO("b.test")), "proxy:a.test:443 tls:b.test open" },
	{ BYTES(TUNNEL "CONNECT b.test:1 HTTP/1.1\r\n\r\n"),
	  "proxy:a.test:443 proxy:b.test:1 more" },
	{ BYTES("GET https://u:p@a.test/x HTTP/1.1\r\nHost: b.test\r\n\r\n"),
	  "proxy:a.test:443 more" },
	{ BYTES(CHUNKED "3;x\r\nabc\r\n0\r\nA: b\r\n\r\n" TUNNEL),
	  "proxy:a.test:80 proxy:a.test:443 more" },
	{ BYTES("GET / HTTP/1.1\r\nhost:a.test:81 \r\n\r\nGET / HTTP/1.1\r\nHost: b.test\r\n\r\n"),
	  "http:a.test http:b.test more" },
	{ BYTES("GET / HTTP/1.1\r\nHost: a.test:81\r\n\r\n"), "http:a.test:81 more", TO_PROXY },
	{ BYTES("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n\x81\x85"), "http:a.test open" },
	{ BYTES(HELLO("A.test")), "tls:a.test open" },
	{ BYTES("\x16\3\1\0\x2d\1\0\0\x29" HELLO_START), "open" },
	{ BYTES("\5\2\0\2"
		"\1\1u\1p"
		"\5\1\0\3\6a.test\1\xbb"),
	  "proxy:a.test:443 more" },
	{ BYTES("\5\1\0"
		"\5\1\0\1\xc0\0\2\1\0\x50"),
	  "proxy:192.0.2.1:80 more" },
	{ BYTES("\4\1\0\x50\0\0\0\1u\0a.test\0"), "proxy:a.test:80 more" },

	/* Other protocols. */
	{ BYTES("GET key\r\n"), "open" },
	{ BYTES("CONNECT {\"verbose\":false}\r\n"), "open" },
	{ BYTES("OPTIONS rtsp://a.test/ RTSP/1.0\r\n"), "open" },
	{ BYTES("\5\0\x0b\3"), "open" },
	{ BYTES("GET key\r\n"), "proxy:? open", TO_PROXY },
	{ BYTES(HELLO("a.test")), "proxy:? open", TO_PROXY },

	/* What a peer might read in another way. */
	{ BYTES("GET http://a.test/\r\n"), "proxy:? open" },
	{ BYTES("GET http://b.test#@a.test/ HTTP/1.1\r\n\r\n"), "proxy:? open" },
	{ BYTES("GET http://a@b.test@a.test/ HTTP/1.1\r\n\r\n"), "proxy:? open" },
	{ BYTES("CONNECT a.test:65979 HTTP/1.1\r\n\r\n"), "proxy:? open" },
	{ BYTES("CONNECT b.test\0.a.test:443 HTTP/1.1\r\n\r\n"), "proxy:? open" },
	{ BYTES("CONNECT a.test:443 HTTP/1.1\r\nContent-Length: 5\r\n\r\n"), "proxy:? open" },
	{ BYTES("GET / HTTP/1.1\r\n\r\n"), "proxy:? open", TO_PROXY },
	{ BYTES("GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test\r\n\r\n"), "http:? open" },
	{ BYTES("GET / HTTP/1.1\r\nHost: a.test\r\nHost : b.test\r\n\r\n"), "http:? open" },
	{ BYTES("PUT / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
	  "http:? open" },
	{ BYTES(CHUNKED "1\na\r\n"), "proxy:a.test:80 proxy:? open" },
	{ BYTES(CHUNKED "ffffffffffffffff\r\n"), "proxy:a.test:80 proxy:? open" },
	{ BYTES(HELLO("a\0test")), "tls:? open" },
	{ BYTES("\x15\3\1\0\2\1\x5a" HELLO("a.test")), "tls:? open" },
	{ BYTES("\5\1\0"
		"\5\3\0\1\0\0\0\0\0\0"),
	  "proxy:? open" },
	{ BYTES("\5\1\0"
		"\5\1\0\3\6a.test\1\xbb"
		"x"),
	  "proxy:a.test:443 proxy:? open", UNANSWERED },
};

/* Feeds the bytes in pieces of that size, as the collector does. Only whole messages are noted. */
static char *names_read(const struct row *row, size_t piece)
{
	struct stream stream = { .to_proxy = row->flags & TO_PROXY };
	struct buf out = { 0 };
	uint64_t at = 0;

	for (size_t have = MIN(piece, row->len); at < row->len;) {
		struct stream_input input = { (const uint8_t *)row->bytes + at,
					      have > at ? have - at : 0,
					      row->flags & UNANSWERED ? 0 : 100, true };
		struct stream_step step;

		stream_read(&stream, &input, &step);
		if (!step.length && have == row->len)
			break;
		if (!step.length) {
			have = MIN(have + piece, row->len);
			continue;
		}
		if (step.named_by) {
			buf_printf(&out, "%s:%s", named_by_names[step.named_by],
				   step.host[0] ? step.host : "?");
			buf_printf(&out, step.port < 0 ? " " : ":%d ", step.port);
		}
		stream = step.next;
		at = step.length == STREAM_REST ? STREAM_REST : at + step.length;
	}
	buf_add_str(&out, at == STREAM_REST ? "open" : "more");
	return buf_take(&out);
}

START_TEST(the_same_names_are_read_however_the_bytes_are_cut)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		for (size_t piece = 1; piece <= rows[i].len; piece++) {
			AUTO(free) char *names = names_read(&rows[i], piece);

			ck_assert_msg(streq(names, rows[i].expected),
				      "row %zu in pieces of %zu: %s", i, piece, names);
		}
	}
}
END_TEST

START_TEST(a_head_without_an_end_is_unreadable)
{
	AUTO(buf_free) struct buf head = { 0 };

	buf_add_str(&head, "GET http://a.test/ HTTP/1.1\r\n");
	while (head.len < STREAM_MESSAGE_MAX)
		buf_add_str(&head, "Padding: x\r\n");

	AUTO(free) char *names = names_read(&(struct row){ head.data, head.len }, 4096);

	ck_assert_str_eq(names, "proxy:? open");
}
END_TEST

START_TEST(dns_answers_are_put_together_from_segments)
{
	static const char sent[] = "\0\3one\0\5three";

	for (uint32_t piece = 1; piece < sizeof(sent); piece++) {
		AUTO(buf_free) struct buf answers = { 0 };
		struct table streams = { 0 };

		/* Each segment comes twice, and the sequence numbers wrap round. */
		for (uint32_t n = 0, at; (at = n / 2 * piece) < sizeof(sent) - 1; n++)
			dns_stream_add(&streams, 7, at - 4,
				       cursor_over(sent + at, MIN(piece, sizeof(sent) - 1 - at)),
				       false, &answers);
		ck_assert_str_eq(answers.data, "\3one\5three");
		table_free(&streams, dns_stream_free);
	}
}
END_TEST

UNIT_SUITE(stream, the_same_names_are_read_however_the_bytes_are_cut,
	   a_head_without_an_end_is_unreadable, dns_answers_are_put_together_from_segments);
