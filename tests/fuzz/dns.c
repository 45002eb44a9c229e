/* Any packet from port 53 reaches the parser. */
#include <assert.h>

#include "collector/tracer/dns.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct dns_answer answer;

	if (dns_parse(data, size, &answer) == 0) {
		assert(answer.name[0] && strnlen(answer.name, DNS_NAME_SIZE) < DNS_NAME_SIZE);
		assert(answer.count <= DNS_ADDRESSES_MAX && answer.count * 4 < size);
	}
	return 0;
}
