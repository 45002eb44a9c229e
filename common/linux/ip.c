#include "common/linux/ip.h"

#include <arpa/inet.h>

static const uint8_t mapped_prefix[12] = { [10] = 0xff, [11] = 0xff };

void ip_map4(uint8_t ip[IP_BYTES], const void *ip4)
{
	memcpy(ip, mapped_prefix, sizeof(mapped_prefix));
	memcpy(ip + sizeof(mapped_prefix), ip4, IP_BYTES - sizeof(mapped_prefix));
}

int ip_parse(const char *text, uint8_t ip[IP_BYTES])
{
	struct in_addr ip4;

	if (inet_pton(AF_INET, text, &ip4) != 1)
		return inet_pton(AF_INET6, text, ip) == 1 ? 6 : 0;
	ip_map4(ip, &ip4);
	return 4;
}

const char *ip_format(const uint8_t ip[IP_BYTES], char text[INET6_ADDRSTRLEN])
{
	if (memcmp(ip, mapped_prefix, sizeof(mapped_prefix)) == 0)
		return inet_ntop(AF_INET, ip + sizeof(mapped_prefix), text, INET6_ADDRSTRLEN);
	return inet_ntop(AF_INET6, ip, text, INET6_ADDRSTRLEN);
}
