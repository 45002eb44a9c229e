#include "collector/tracer/dns.h"

#include <stdio.h>

#include "common/linux/ip.h"

#define FLAG_RESPONSE 0x8000
#define OPCODE_MASK 0x7800
#define CODE_MASK 0x000f
#define LABEL_MAX 63
#define NAME_MAX_BYTES 255
#define POINTER_BITS 0xc0
#define TYPE_A 1
#define TYPE_AAAA 28
#define CLASS_INTERNET 1

static char *label_write(char *out, const uint8_t *label, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		uint8_t byte = label[i];

		if (byte == '.' || byte == '\\' || !byte)
			out += snprintf(out, sizeof("\\000"), "\\%03u", byte);
		else
			*out++ = (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
	}
	return out;
}

/* Nothing precedes the question that it could point to, so its name is never compressed. */
static bool question_read(struct cursor *in, char name[DNS_NAME_SIZE])
{
	char *out = name;
	size_t total = 1;

	for (size_t len; (len = cursor_be(in, 1));) {
		const uint8_t *label = cursor_take(in, len);

		total += len + 1;
		if (!label || len > LABEL_MAX || total > NAME_MAX_BYTES)
			return false;
		if (out != name)
			*out++ = '.';
		out = label_write(out, label, len);
	}
	if (out == name)
		*out++ = '.';
	*out = '\0';
	cursor_take(in, 4);
	return !in->bad;
}

static void name_skip(struct cursor *in)
{
	for (size_t len; (len = cursor_be(in, 1));) {
		cursor_take(in, len & POINTER_BITS ? 1 : len);
		if (len & POINTER_BITS)
			return;
	}
}

static void resource_read(struct cursor *in, struct dns_answer *answer)
{
	name_skip(in);

	uint64_t type = cursor_be(in, 2), class = cursor_be(in, 2);

	cursor_take(in, 4);

	size_t len = cursor_be(in, 2);
	const uint8_t *data = cursor_take(in, len);

	if (in->bad || class != CLASS_INTERNET)
		return;
	if (type == TYPE_A && len == 4)
		ip_map4(answer->addresses[answer->count++], data);
	else if (type == TYPE_AAAA && len == IP_BYTES)
		memcpy(answer->addresses[answer->count++], data, len);
}

int dns_parse(const void *message, size_t len, struct dns_answer *answer)
{
	struct cursor in = cursor_over(message, len);

	cursor_take(&in, 2);

	uint64_t flags = cursor_be(&in, 2), questions = cursor_be(&in, 2);
	uint64_t resources = cursor_be(&in, 2);

	cursor_take(&in, 4);
	if (!(flags & FLAG_RESPONSE) || flags & OPCODE_MASK || questions != 1 ||
	    !question_read(&in, answer->name))
		return -EBADMSG;
	answer->code = flags & CODE_MASK;
	answer->count = 0;
	while (resources-- && !in.bad && answer->count < DNS_ADDRESSES_MAX)
		resource_read(&in, answer);
	return 0;
}
