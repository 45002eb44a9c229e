/* A profile's allow lists: which programs, writable paths and destinations a sandbox may use. */
#pragma once

#include "common/base/yaml.h"
#include "rules/engine/builtin.h"

/* In the order of the BUILTIN_ALLOW findings. */
enum allow_kind {
	ALLOW_EXEC,
	ALLOW_WRITE,
	ALLOW_EGRESS,
	ALLOW_SOCKETS,
	ALLOW_KINDS,
};

/* The lists' keys come first, by enum allow_kind. */
extern const char *const allow_keys[];

struct allow_entry {
	const char *written;
	const char *glob; /* of paths or host names; NULL for a network */
	const char *folder; /* for a pattern that takes a whole tree: the glob of its root */
	size_t literal_len; /* bytes of glob before its first wildcard */
	bool in_workspace; /* glob is what follows the workspace's path */
	uint8_t network[16]; /* IPv4 is mapped into IPv6 */
	int prefix_bits;
	int port; /* -1: any */
};

struct allow_list {
	bool present; /* a list that is absent allows all */
	const struct allow_entry *entries;
	size_t count;
};

struct allow {
	struct allow_list lists[ALLOW_KINDS];
	struct allow_list proxies; /* hops, behind which the egress list applies */
	bool loopback;
	enum action otherwise;
};

/* What a check needs to know besides the event. */
struct allow_context {
	struct strlist resolvers; /* their addresses, and each search domain after a dot */
	bool program_created; /* the sandbox itself wrote process->exe */
};

/* Lays the "allow" map, which may be NULL, over what allow holds. */
int allow_parse(struct arena *arena, const struct yaml *node, struct allow *allow,
		struct error *err);
/* A word for an action; "none" is not one. */
int action_parse(const struct yaml *node, enum action *action, struct error *err);

/* The list that governs the event, or ALLOW_KINDS. */
enum allow_kind allow_kind_of(const struct event *event);
/* Whether the list for this kind, which is present, lets the event pass. */
bool allow_permits(const struct allow *allow, enum allow_kind kind, const struct event *event,
		   const struct allow_context *context);
/* Whether the connect is to a proxy that may be used only for what the egress list has. */
bool allow_is_hop(const struct allow *allow, const struct event *connect,
		  const struct allow_context *context);
/* The connect to the proxy that an event lies behind. It points into the event and into text. */
struct event allow_hop_of(const struct event *event, struct buf *text);
/* Whether every list lets it pass: a write to a terminal, say. */
bool allow_is_harmless(const struct event *event);
/* The path besides file.path that the call needs to be writable, or NULL. */
const char *allow_second_path(const struct event *event);
/* Appends the egress entry for a connect: its host if that can be listed, else its address. */
void allow_destination(struct buf *out, const struct event *event);
/* Whether this entry takes any part in letting the event pass. */
bool allow_entry_used(const struct allow_entry *entry, enum allow_kind kind,
		      const struct event *event);
/* Appends the write list to a strlist, with the workspace filled in. */
void allow_write_globs(const struct allow *allow, const char *workspace, struct buf *globs);
