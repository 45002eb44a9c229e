/* IP addresses, always as 16 bytes: an IPv4 address is mapped into IPv6 (::ffff:a.b.c.d). */
#pragma once

#include <netinet/in.h>

#include "common/base/util.h"

#define IP_BYTES 16

/* Returns the version in which the text is written, 4 or 6; zero if it is no address. */
int ip_parse(const char *text, uint8_t ip[IP_BYTES]);
/* A mapped address is written as IPv4. Returns text. */
const char *ip_format(const uint8_t ip[IP_BYTES], char text[INET6_ADDRSTRLEN]);
void ip_map4(uint8_t ip[IP_BYTES], const void *ip4);
