#include "collector/tracer/dns.h"
#include "collector/tracer/hosts.h"
#include "tests/unit/unit.h"

#define HEAD(flags, answers) "\x12\x34" flags "\0\1\0" answers "\0\0\0\0"
#define RESOURCE(type, len) "\xc0\x0c\0" type "\0\1\0\0\0\x3c\0" len
#define PARSE(message, answer) dns_parse(message, sizeof(message) - 1, answer)

/* clang-format off */
static const char aliased[] =
	HEAD("\x81\x80", "\3") "\3WwW\4test\0\0\1\0\1"
	RESOURCE("\5", "\4") "\1x\xc0\x10"
	RESOURCE("\1", "\4") "\x0a\0\0\1"
	RESOURCE("\x1c", "\x10") "\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1";
/* clang-format on */

START_TEST(test_addresses_behind_an_alias_belong_to_the_name_asked)
{
	struct dns_answer answer;
	char text[INET6_ADDRSTRLEN];

	ck_assert_int_eq(PARSE(aliased, &answer), 0);
	ck_assert_str_eq(answer.name, "www.test");
	ck_assert_uint_eq(answer.count, 2);
	ck_assert_str_eq(ip_format(answer.addresses[0], text), "10.0.0.1");
	ck_assert_str_eq(ip_format(answer.addresses[1], text), "2001:db8::1");
}
END_TEST

START_TEST(test_a_message_that_ends_early_keeps_what_is_whole)
{
	for (size_t len = 1; len < sizeof(aliased) - 1; len++) {
		AUTO(free) char *copy = memcpy(xalloc(len), aliased, len);
		struct dns_answer answer;

		ck_assert_int_eq(dns_parse(copy, len, &answer), len < 26 ? -EBADMSG : 0);
		if (len >= 26)
			ck_assert_uint_eq(answer.count, len >= 58);
	}
}
END_TEST

START_TEST(test_odd_questions)
{
	struct dns_answer answer;

	ck_assert_int_eq(PARSE(HEAD("\1\0", "\0") "\1x\0\0\1\0\1", &answer), -EBADMSG);
	ck_assert_int_eq(PARSE(HEAD("\x81\x80", "\0") "\xc0\x0c\0\1\0\1", &answer), -EBADMSG);
	ck_assert_int_eq(PARSE(HEAD("\x81\x80", "\0") "\0\0\2\0\1", &answer), 0);
	ck_assert_str_eq(answer.name, ".");
	/* One label must not pass for the two of an allowed host. */
	ck_assert_int_eq(PARSE(HEAD("\x81\x83", "\0") "\4x.y\0\0\0\1\0\1", &answer), 0);
	ck_assert_str_eq(answer.name, "x\\046y\\000");
	ck_assert_uint_eq(answer.code, DNS_NO_SUCH_NAME);
}
END_TEST

START_TEST(test_a_process_gets_the_name_that_it_looked_up)
{
	struct hosts hosts = { 0 };
	uint8_t ip[IP_BYTES], other[IP_BYTES];

	ck_assert(ip_parse("::ffff:10.0.0.1", ip) && ip_parse("10.0.0.1", other));
	hosts_add(&hosts, ip, 1, "one.test");
	hosts_add(&hosts, ip, 2, "two.test");
	ck_assert_str_eq(hosts_name(&hosts, other, 1), "one.test");
	ck_assert_str_eq(hosts_name(&hosts, other, 3), "two.test");

	for (uint32_t i = 0; i < HOSTS_MAX; i++) {
		ip_map4(other, &i);
		hosts_add(&hosts, other, 1, "many.test");
	}
	ck_assert_uint_eq(hosts.names.count, HOSTS_MAX);
	ck_assert_ptr_null(hosts_name(&hosts, ip, 1));
	hosts_free(&hosts);
}
END_TEST

UNIT_SUITE(dns, test_addresses_behind_an_alias_belong_to_the_name_asked,
	   test_a_message_that_ends_early_keeps_what_is_whole, test_odd_questions,
	   test_a_process_gets_the_name_that_it_looked_up);
