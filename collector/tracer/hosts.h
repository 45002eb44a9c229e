/*
 * The names under which one sandbox has looked IP addresses up. Many names can share an address:
 * a process's own last lookup counts first, then the sandbox's.
 */
#pragma once

#include "common/base/table.h"
#include "common/linux/ip.h"

#define HOSTS_MAX 4096 /* entries; the oldest goes first */

struct hosts {
	struct table names;
	struct table answers; /* a set of addresses, each followed by a name */
};

void hosts_add(struct hosts *hosts, const uint8_t ip[IP_BYTES], uint32_t pid, const char *name);
const char *hosts_name(const struct hosts *hosts, const uint8_t ip[IP_BYTES], uint32_t pid);
/* Whether any lookup of that name has given the address. */
bool hosts_has(const struct hosts *hosts, const uint8_t ip[IP_BYTES], const char *name);
void hosts_free(struct hosts *hosts);
