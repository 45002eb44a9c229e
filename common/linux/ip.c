#include "common/linux/ip.h"

#include <arpa/inet.h>
#include <stdio.h>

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

const char *vsock_format(uint32_t context_id, char text[INET6_ADDRSTRLEN])
{
	snprintf(text, INET6_ADDRSTRLEN, "%u.vsock", context_id);
	return text;
}

bool ip_is_loopback(const uint8_t ip[IP_BYTES])
{
	static const uint8_t any4[IP_BYTES] = { [10] = 0xff, 0xff }, any6[IP_BYTES];

	if (memcmp(ip, any4, 12) == 0)
		return ip[12] == 127 || memcmp(ip, any4, IP_BYTES) == 0;
	return memcmp(ip, any6, IP_BYTES - 1) == 0 && ip[IP_BYTES - 1] <= 1;
}

const char *ip_protocol_name(unsigned int protocol)
{
	static const struct {
		unsigned int number;
		const char *name;
	} names[] = {
		{ IPPROTO_TCP, "tcp" },	    { IPPROTO_MPTCP, "tcp" }, { IPPROTO_UDP, "udp" },
		{ IPPROTO_UDPLITE, "udp" }, { IPPROTO_ICMP, "icmp" }, { IPPROTO_ICMPV6, "icmp" },
		{ IPPROTO_SCTP, "sctp" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i].number == protocol)
			return names[i].name;
	return "raw";
}
