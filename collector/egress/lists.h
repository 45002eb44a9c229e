/*
 * What a sandbox's allow lists mean for how its connections are handled. These choose what is put
 * to the engine, which still decides from the record alone.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"

bool lists_have_egress(const struct sandbox *sandbox);
/* Whether allow.proxies lists the destination of this connect. */
bool lists_have_hop(const struct sandbox *sandbox, const struct event *connect);
/* Whether the connect passes the egress list, as any does if there is none. */
bool lists_permit(const struct sandbox *sandbox, const struct event *connect);
/*
 * Whether a gated connect should pass undecided, with its socket's packets decided in its place.
 * Programs connect a UDP socket to learn a route, and then send nothing.
 */
bool connect_is_probe(const struct sandbox *sandbox, const struct traced *call);
