/*
 * IP addresses, always as 16 bytes, and the names under which one sandbox has looked them up. Many
 * names can share an address: a process's own last lookup counts first, then the sandbox's.
 */
#pragma once

#include <netinet/in.h>

#include "common/base/table.h"

#define IP_BYTES 16
#define HOSTS_MAX 4096 /* entries; the oldest goes first */

struct hosts {
	struct table names;
};

void hosts_add(struct hosts *hosts, const uint8_t ip[IP_BYTES], uint32_t pid, const char *name);
const char *hosts_name(const struct hosts *hosts, const uint8_t ip[IP_BYTES], uint32_t pid);
void hosts_free(struct hosts *hosts);

static inline void ip_map4(uint8_t ip[IP_BYTES], const void *ip4)
{
	static const uint8_t prefix[12] = { [10] = 0xff, [11] = 0xff };

	memcpy(ip, prefix, sizeof(prefix));
	memcpy(ip + sizeof(prefix), ip4, 4);
}

/* A mapped address is written as IPv4. */
const char *ip_format(const uint8_t ip[IP_BYTES], char text[INET6_ADDRSTRLEN]);
bool ip_parse(const char *text, uint8_t ip[IP_BYTES]);
