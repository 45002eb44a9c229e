/* IP addresses, always as 16 bytes: an IPv4 address is mapped into IPv6 (::ffff:a.b.c.d). */
#pragma once

#include <netinet/in.h>

#include "common/base/util.h"

#define IP_BYTES 16

/* Returns the version in which the text is written, 4 or 6; zero if it is no address. */
int ip_parse(const char *text, uint8_t ip[IP_BYTES]);
/* A mapped address is written as IPv4. Returns text. */
const char *ip_format(const uint8_t ip[IP_BYTES], char text[INET6_ADDRSTRLEN]);
/* A vsock peer has no IP address, so it goes by a name such as "2.vsock". Returns text. */
const char *vsock_format(uint32_t context_id, char text[INET6_ADDRSTRLEN]);
/* The unspecified address counts: a connection to it reaches this host. */
bool ip_is_loopback(const uint8_t ip[IP_BYTES]);
/* What a record calls an IP protocol. */
const char *ip_protocol_name(unsigned int protocol);
void ip_map4(uint8_t ip[IP_BYTES], const void *ip4);
