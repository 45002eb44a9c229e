#include "collector/egress/lists.h"

#include "rules/engine/profile.h"

#define MUSL_PROBE_PORT 65535

static const struct allow *allow_of(const struct sandbox *sandbox)
{
	static const struct allow none;
	const struct profile *profile = engine_profile(sandbox->all->engine, sandbox->info->id);

	return profile ? &profile->allow : &none;
}

static struct allow_context context_of(const struct sandbox *sandbox)
{
	return (struct allow_context){ engine_resolvers(sandbox->all->engine, sandbox->info->id) };
}

bool lists_have_egress(const struct sandbox *sandbox)
{
	return allow_of(sandbox)->lists[ALLOW_EGRESS].present;
}

bool lists_have_hop(const struct sandbox *sandbox, const struct event *connect)
{
	const struct allow_context context = context_of(sandbox);

	return allow_is_hop(allow_of(sandbox), connect, &context);
}

bool lists_permit(const struct sandbox *sandbox, const struct event *connect)
{
	const struct allow *allow = allow_of(sandbox);
	const struct allow_context context = context_of(sandbox);

	return !allow->lists[ALLOW_EGRESS].present ||
	       allow_permits(allow, ALLOW_EGRESS, connect, &context);
}

bool connect_is_probe(const struct sandbox *sandbox, const struct traced *call)
{
	const struct event *event = &call->event;

	if (event->kind != KIND_CONNECT || call->sending || !streq(event->net.protocol, "udp"))
		return false;
	if (event->net.port.value == MUSL_PROBE_PORT)
		return true;
	/*
	 * A packet is a poorer thing to hold than a call, so this is done only to spare a question.
	 * A plain refusal costs a probe nothing, and tells a real sender at once.
	 */
	return !lists_permit(sandbox, event) && allow_of(sandbox)->otherwise != ACTION_DENY;
}
