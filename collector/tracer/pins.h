/*
 * The folder on a BPF file system that keeps maps and links alive without a collector:
 * /sys/fs/bpf/cgwarden-HASH, or where that is not mounted, a file system of our own on STATE/bpf.
 * Maps are "map_NAME"; links are "link_GENERATION_SERIAL".
 */
#pragma once

#include "common/base/util.h"

#define SYSTEM_BPFFS "/sys/fs/bpf"

struct pins {
	char *system_dir, *own_dir;
	const char *dir; /* one of the two, or NULL while nothing is pinned */
	uint32_t generation, serial;
};

/* A link, which is held by a pin while there is a folder and by a descriptor otherwise. */
struct pinned_link {
	int fd;
	uint32_t serial;
};

/* Finds the folder of an earlier collector, if there is one. */
void pins_init(struct pins *pins, const char *state);
void pins_free(struct pins *pins);
/* Fails if pins that are made now would vanish with this process. */
int pins_check_lasting(const struct pins *pins, struct error *err);
int pins_create(struct pins *pins);
void pins_remove(struct pins *pins);
void pins_remove_old_links(const struct pins *pins); /* those of all other generations */
void pins_remove_own_links(const struct pins *pins);

/* Pins outlive an upgrade, so a map is pinned under the name that it had in release 0.1.0. */
const char *pins_map_name(const char *name);
/* False for a map that release 0.1.0 did not have. */
bool pins_map_is_required(const char *name);
int pins_put_map(const struct pins *pins, const char *name, int fd);
int pins_get_map(const struct pins *pins, const char *name);

struct pinned_link link_new(struct pins *pins, int link_fd);
void link_pin(const struct pins *pins, struct pinned_link *link);
void link_unpin(const struct pins *pins, struct pinned_link *link); /* before pins_remove() */
void link_detach(const struct pins *pins, struct pinned_link *link);
