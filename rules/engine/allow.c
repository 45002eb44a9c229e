#include "rules/engine/allow.h"

#include <ctype.h>
#include <strings.h>

#include "common/base/text.h"
#include "common/linux/ip.h"

#define WORKSPACE "$WORKSPACE"
#define HOST_MAX 256
#define HOST_BYTES "abcdefghijklmnopqrstuvwxyz0123456789.-_"
#define DNS_PORT 53

const char *const allow_keys[] = { "exec",     "write",	    "egress",  "sockets",
				   "loopback", "otherwise", "proxies", NULL };

/* Writing to these devices leaves nothing behind. */
static const char *const harmless_devices[] = {
	"/dev/null", "/dev/zero", "/dev/full",	"/dev/random",	"/dev/urandom",
	"/dev/tty",  "/dev/ptmx", "/dev/pts/*", "/dev/console",
};

/* The names by which a program opens one of its descriptors again. */
static const char *const descriptor_names[] = {
	"/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/*", "/proc/*/fd/*",
};

static bool address_within(const uint8_t address[16], const uint8_t network[16], int bits)
{
	int whole = bits / 8, rest = bits % 8;

	return memcmp(address, network, (size_t)whole) == 0 &&
	       (!rest || (address[whole] ^ network[whole]) >> (8 - rest) == 0);
}

static int path_entry_parse(struct arena *arena, const struct yaml *node, enum allow_kind kind,
			    struct allow_entry *entry, struct error *err)
{
	const char *rest = skip_prefix(entry->written, WORKSPACE);
	const char *glob = rest ? rest : entry->written;
	size_t len = strlen(glob);

	if (glob[0] != '/' && !(rest && !len) && !skip_prefix(glob, "**") &&
	    !(kind == ALLOW_SOCKETS && glob[0] == '@'))
		return yaml_error(node, err,
				  "\"%s\" is not an absolute path; start it with /, " WORKSPACE
				  "/ or **/",
				  entry->written);
	if (!len || glob[len - 1] == '/')
		glob = arena_printf(arena, "%s%s**", glob, len ? "" : "/");
	len = strlen(glob);
	if (len >= 3 && streq(glob + len - 3, "/**"))
		entry->folder = arena_strndup(arena, glob, len - 3);
	entry->in_workspace = rest;
	entry->glob = glob;
	entry->literal_len = strcspn(entry->folder ? entry->folder : glob, "*?");
	if (entry->literal_len && glob[entry->literal_len - 1] == '/')
		entry->literal_len--;
	return 0;
}

/* Cuts HOST:PORT or [HOST]:PORT in place; a bare IPv6 address has no port. NULL if malformed. */
static char *endpoint_split(char *text, const char **port)
{
	char *colon = strrchr(text, ':'), *bracket = strchr(text, ']');

	*port = NULL;
	if (text[0] == '[') {
		if (!bracket || (bracket[1] && bracket[1] != ':'))
			return NULL;
		*port = bracket[1] ? bracket + 2 : NULL;
		*bracket = '\0';
		return text + 1;
	}
	if (colon && colon == strchr(text, ':')) {
		*port = colon + 1;
		*colon = '\0';
	}
	return text;
}

/* Lower case, without the root's dot. */
static void host_normalise(char *host)
{
	size_t len = strlen(host);

	for (size_t i = 0; i < len; i++)
		host[i] = (char)tolower((unsigned char)host[i]);
	if (len > 1 && host[len - 1] == '.')
		host[len - 1] = '\0';
}

static bool destination_parse(char *host, struct allow_entry *entry)
{
	char *slash = strchr(host, '/');
	int64_t width = strchr(host, ':') ? 128 : 32, bits = width;

	if (slash) {
		*slash = '\0';
		if (int_parse(slash + 1, &bits) || bits < 0 || bits > width)
			return false;
	}
	if (ip_parse(host, entry->network)) {
		entry->prefix_bits = (int)(bits + 128 - width);
		return true;
	}
	host_normalise(host);
	entry->glob = host;
	/* Digits and dots alone are a mistyped address. */
	return !slash && (streq(host, "*") || host[strspn(host, "0123456789.*")]) &&
	       !host[strspn(host, HOST_BYTES "*?")];
}

static int egress_entry_parse(struct arena *arena, const struct yaml *node,
			      struct allow_entry *entry, struct error *err)
{
	const char *port;
	char *host = endpoint_split(arena_strdup(arena, entry->written), &port);
	int64_t number = -1;

	if (!host || !destination_parse(host, entry) ||
	    (port && !streq(port, "*") &&
	     (int_parse(port, &number) || number < 0 || number > 65535)))
		return yaml_error(
			node, err,
			"\"%s\" is not a destination; write a name, an address or a network, with a port if you like: example.com:443, \"*.example.org\", 10.1.0.0/16, \"[::1]:80\"",
			entry->written);
	entry->port = (int)number;
	return 0;
}

static int list_parse(struct arena *arena, const struct yaml *node, enum allow_kind kind,
		      struct allow_list *list, struct error *err)
{
	bool many = node->type == YAML_LIST;
	size_t count = many ? node->count : 1;
	struct allow_entry *entries = arena_alloc(arena, (count + 1) * sizeof(*entries));
	const struct yaml *item = many ? node->first : node;

	/* Commenting out a list's last entry must not turn it into one that allows all. */
	if (node->type == YAML_NULL)
		return yaml_error(
			node, err,
			"\"%s\" has no entries; write [] to allow nothing, or remove the key to set no list",
			node->key);
	for (size_t i = 0; i < count; i++, item = item->next) {
		int ret;

		if (item->type != YAML_SCALAR)
			return yaml_error(
				item, err,
				"\"%s\" takes a list of plain values; quote one that holds [, { or \": \"",
				node->key);
		entries[i].written = item->text;
		ret = kind == ALLOW_EGRESS ? egress_entry_parse(arena, item, &entries[i], err) :
					     path_entry_parse(arena, item, kind, &entries[i], err);
		if (ret)
			return ret;
	}
	*list = (struct allow_list){ .present = true, .entries = entries, .count = count };
	return 0;
}

int action_parse(const struct yaml *node, enum action *action, struct error *err)
{
	int index = (int)*action - ACTION_ALERT;
	int ret = yaml_word(node, "action", action_names + ACTION_ALERT, &index, err);

	if (!ret)
		*action = (enum action)(index + ACTION_ALERT);
	return ret;
}

int allow_parse(struct arena *arena, const struct yaml *node, struct allow *allow,
		struct error *err)
{
	int ret = yaml_check_keys(node, allow_keys, err);

	if (ret || !node)
		return ret;
	YAML_EACH(list, node) {
		int kind = word_index(list->key, allow_keys);

		if (!ret && kind >= 0 && kind < ALLOW_KINDS)
			ret = list_parse(arena, list, kind, &allow->lists[kind], err);
		else if (!ret && streq(list->key, "proxies"))
			ret = list_parse(arena, list, ALLOW_EGRESS, &allow->proxies, err);
	}
	if (!ret)
		ret = yaml_bool(yaml_get(node, "loopback"), &allow->loopback, err);
	return ret ? ret : action_parse(yaml_get(node, "otherwise"), &allow->otherwise, err);
}

enum allow_kind allow_kind_of(const struct event *event)
{
	switch (event->kind) {
	case KIND_EXEC:
		/* A search along PATH names programs that do not exist. */
		if (streq(event->result, "ENOENT") || event_is_path_miss(event))
			return ALLOW_KINDS;
		return event->process ? ALLOW_EXEC : ALLOW_KINDS;
	case KIND_OPEN:
		return event->file.access == ACCESS_WRITE && event->file.path ? ALLOW_WRITE :
										ALLOW_KINDS;
	case KIND_DELETE:
	case KIND_RENAME:
	case KIND_CHANGE:
		return event->file.path ? ALLOW_WRITE : ALLOW_KINDS;
	case KIND_CONNECT:
		if (event->net.ip || event->net.host || event->net.via)
			return ALLOW_EGRESS;
		return event->net.path ? ALLOW_SOCKETS : ALLOW_KINDS;
	default:
		return ALLOW_KINDS;
	}
}

static bool path_entry_matches(const struct allow_entry *entry, const char *path,
			       const struct event *event)
{
	if (path && entry->in_workspace) {
		const char *workspace = event->sandbox ? event->sandbox->workspace : NULL;

		if (!workspace || !path_is_under(path, workspace))
			return false;
		path += streq(workspace, "/") ? 0 : strlen(workspace);
	}
	if (!path || strncmp(path, entry->glob, entry->literal_len) != 0)
		return false;
	return glob_match_path(entry->glob, path) ||
	       (entry->folder && glob_match_path(entry->folder, path));
}

static bool path_listed(const struct allow_list *list, const char *path, const struct event *event)
{
	/* A path that climbs would match a tree that it has left. */
	if (!path || strstr(path, "/../"))
		return false;
	for (size_t i = 0; i < list->count; i++)
		if (path_entry_matches(&list->entries[i], path, event))
			return true;
	return false;
}

/*
 * A listed name vouches for the file behind it, as /bin/sh does for dash and a script for its
 * interpreter, unless the sandbox made that file itself.
 */
static bool exec_permitted(const struct allow_list *list, const struct event *event,
			   const struct allow_context *context)
{
	const struct process *process = event->process;
	bool vouchable = !context->program_created && process->memfd != FLAG_TRUE;

	if (process->script && !path_listed(list, process->script, event))
		return false;
	return path_listed(list, process->exe, event) ||
	       (vouchable && (process->script || path_listed(list, process->invoked, event)));
}

static bool path_is_among(const char *path, const char *const *globs, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (glob_match_path(globs[i], path))
			return true;
	return false;
}

static bool file_is_harmless(const struct event *event)
{
	const char *path = event->file.path;

	if (!skip_prefix(path, "/dev/") && !skip_prefix(path, "/proc/"))
		return false;
	/*
	 * A pipe, a socket or a memfd is in no folder, so the kernel has no path for it and the
	 * record keeps the caller's name. A real file is resolved, and no spelling makes it one of
	 * those.
	 */
	if (event->file.resolved == FLAG_FALSE &&
	    path_is_among(path, descriptor_names, ARRAY_SIZE(descriptor_names)))
		return true;
	return path_is_among(path, harmless_devices, ARRAY_SIZE(harmless_devices));
}

/* A hard link makes its target writable under a new name; a symbolic one is resolved on use. */
const char *allow_second_path(const struct event *event)
{
	return event->kind == KIND_RENAME || streq(event->file.change, "link") ? event->file.from :
										 NULL;
}

static bool write_permitted(const struct allow_list *list, const struct event *event)
{
	const char *from = allow_second_path(event);

	return path_listed(list, event->file.path, event) &&
	       (!from || path_listed(list, from, event));
}

struct destination {
	bool has_address;
	uint8_t address[16];
	char host[HOST_MAX];
	int64_t port; /* -1 if it says nothing */
};

static void destination_read(const struct event *event, struct destination *to)
{
	size_t len = event->net.host ? strnlen(event->net.host, HOST_MAX) : HOST_MAX;

	to->has_address = event->net.ip && ip_parse(event->net.ip, to->address);
	to->host[0] = '\0';
	if (len < HOST_MAX)
		memcpy(to->host, event->net.host, len + 1);
	host_normalise(to->host);
	to->port = event->net.port.set ? event->net.port.value : -1;
}

static bool egress_entry_matches(const struct allow_entry *entry, const struct destination *to)
{
	if (entry->port >= 0 && entry->port != to->port)
		return false;
	if (!entry->glob)
		return to->has_address &&
		       address_within(to->address, entry->network, entry->prefix_bits);
	if (streq(entry->glob, "localhost"))
		return to->has_address ? ip_is_loopback(to->address) : streq(to->host, "localhost");
	return glob_match(entry->glob, to->host);
}

static bool is_resolver(const struct destination *to, struct strlist resolvers)
{
	uint8_t address[16];

	if (!to->has_address || to->port != DNS_PORT)
		return false;
	STRLIST_EACH(resolver, resolvers)
		if (ip_parse(resolver, address) && address_within(to->address, address, 128))
			return true;
	return false;
}

/* The host as a program would have written it, if it ends in one of the search domains. */
static bool search_domain_remove(struct destination *to, const char *domain)
{
	size_t len = strlen(to->host), domain_len = strlen(domain);

	if (domain[0] != '.' || len <= domain_len ||
	    strcasecmp(to->host + len - domain_len, domain) != 0)
		return false;
	to->host[len - domain_len] = '\0';
	return true;
}

static bool entry_is_exact(const struct allow_entry *entry)
{
	return entry->glob ? !strpbrk(entry->glob, "*?") : entry->prefix_bits == 128;
}

static bool list_matches(const struct allow_list *list, const struct destination *to, bool exactly)
{
	for (size_t i = 0; i < list->count; i++)
		if (egress_entry_matches(&list->entries[i], to) &&
		    (!exactly || entry_is_exact(&list->entries[i])))
			return true;
	return false;
}

static bool destination_listed(const struct allow_list *list, const struct destination *to,
			       const struct allow_context *context, bool exactly)
{
	STRLIST_EACH(domain, context->resolvers) {
		struct destination written = *to;

		if (search_domain_remove(&written, domain) && list_matches(list, &written, exactly))
			return true;
	}
	return list_matches(list, to, exactly);
}

struct event allow_hop_of(const struct event *event, struct buf *text)
{
	struct event hop = { .kind = KIND_CONNECT,
			     .net = { .protocol = event->net.protocol,
				      .host = event->net.lookup } };
	const char *port;

	buf_truncate(text, 0);
	buf_add_str(text, event->net.via);
	hop.net.ip = endpoint_split(text->data, &port);
	hop.net.port.set = port && !int_parse(port, &hop.net.port.value);
	return hop;
}

bool allow_is_hop(const struct allow *allow, const struct event *connect,
		  const struct allow_context *context)
{
	struct destination to;

	if (!allow->proxies.count ||
	    (connect->net.protocol && !streq(connect->net.protocol, "tcp")))
		return false;
	destination_read(connect, &to);
	return destination_listed(&allow->proxies, &to, context, false);
}

static bool proxied_permitted(const struct allow *allow, const struct event *event,
			      const struct allow_context *context)
{
	const struct allow_list *list = &allow->lists[ALLOW_EGRESS];
	AUTO(buf_free) struct buf text = { 0 };
	const struct event hop = allow_hop_of(event, &text);
	struct destination proxy, to;

	destination_read(&hop, &proxy);
	destination_read(event, &to);
	/* A wide entry such as 10.0.0.0/8 does not undo what "proxies" says of one host in it. */
	if (destination_listed(list, &proxy, context, allow_is_hop(allow, &hop, context)))
		return true;
	/* Only a proxy on this host has the same loopback as the sandbox. */
	if (allow->loopback && proxy.has_address && ip_is_loopback(proxy.address) &&
	    (to.has_address ? ip_is_loopback(to.address) : streq(to.host, "localhost")))
		return true;
	return (to.has_address || to.host[0]) && list_matches(list, &to, false);
}

/* Whether a name from the bytes is the one that was looked up, less a search domain. */
static bool claim_is_lookup(const struct event *event, const struct destination *to,
			    const struct allow_context *context)
{
	const char *rest = to->host[0] ? skip_prefix(event->net.lookup, to->host) : NULL;

	return rest && (!*rest || (*rest == '.' && strlist_has(context->resolvers, rest)));
}

static bool egress_permitted(const struct allow *allow, const struct event *event,
			     const struct allow_context *context)
{
	struct destination to;

	if (event->net.via)
		return proxied_permitted(allow, event, context);
	destination_read(event, &to);
	/*
	 * The connect itself has been decided, so a claimed name can open nothing. It matters only
	 * where the address was let in under a name, and the sandbox now asks it for another.
	 */
	if (event_is_from_bytes(event) &&
	    (!event->net.lookup || claim_is_lookup(event, &to, context)))
		return true;
	if (allow->loopback && to.has_address && ip_is_loopback(to.address))
		return true;
	return destination_listed(&allow->lists[ALLOW_EGRESS], &to, context, false) ||
	       is_resolver(&to, context->resolvers) ||
	       (!event_is_from_bytes(event) && allow_is_hop(allow, event, context));
}

bool allow_is_harmless(const struct event *event)
{
	if (event->kind == KIND_OPEN)
		return file_is_harmless(event);
	/* getaddrinfo() connects to port 0 to learn the route; nothing can be sent there. */
	return event->kind == KIND_CONNECT && streq(event->net.protocol, "udp") &&
	       ((event->net.port.set && !event->net.port.value) || event->net.probe == FLAG_TRUE);
}

void allow_destination(struct buf *out, const struct event *event)
{
	struct destination to;
	const char *host = event->net.ip ? event->net.ip : "";
	bool brackets;

	destination_read(event, &to);
	if (to.host[strspn(to.host, "0123456789.")] && !to.host[strspn(to.host, HOST_BYTES)])
		host = to.host;
	brackets = to.port >= 0 && strchr(host, ':');
	buf_printf(out, brackets ? "[%s]" : "%s", host);
	if (to.port >= 0)
		buf_printf(out, ":%lld", (long long)to.port);
}

bool allow_permits(const struct allow *allow, enum allow_kind kind, const struct event *event,
		   const struct allow_context *context)
{
	if (allow_is_harmless(event))
		return true;
	switch (kind) {
	case ALLOW_EXEC:
		return exec_permitted(&allow->lists[kind], event, context);
	case ALLOW_WRITE:
		return write_permitted(&allow->lists[kind], event);
	case ALLOW_EGRESS:
		return egress_permitted(allow, event, context);
	default:
		return path_listed(&allow->lists[ALLOW_SOCKETS], event->net.path, event);
	}
}

bool allow_entry_used(const struct allow_entry *entry, enum allow_kind kind,
		      const struct event *event)
{
	struct destination to;

	switch (kind) {
	case ALLOW_EXEC:
		return path_entry_matches(entry, event->process->script, event) ||
		       path_entry_matches(entry, event->process->exe, event) ||
		       path_entry_matches(entry, event->process->invoked, event);
	case ALLOW_WRITE:
		return path_entry_matches(entry, event->file.path, event) ||
		       path_entry_matches(entry, allow_second_path(event), event);
	case ALLOW_EGRESS:
		destination_read(event, &to);
		return egress_entry_matches(entry, &to);
	default:
		return path_entry_matches(entry, event->net.path, event);
	}
}

void allow_write_globs(const struct allow *allow, const char *workspace, struct buf *globs)
{
	const struct allow_list *list = &allow->lists[ALLOW_WRITE];

	for (size_t i = 0; i < list->count; i++) {
		if (list->entries[i].in_workspace) {
			if (!workspace || strpbrk(workspace, "*?"))
				continue;
			buf_add_str(globs, streq(workspace, "/") ? "" : workspace);
		}
		strlist_add(globs, list->entries[i].glob);
	}
}
