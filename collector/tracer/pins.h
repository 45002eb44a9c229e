/*
 * The folder on a BPF file system that keeps maps and links alive without a collector:
 * /sys/fs/bpf/cgwarden-HASH, or where that is not mounted, a file system of our own on STATE/bpf.
 * Maps are "map_NAME"; links are "link_GENERATION_SERIAL".
 */
#pragma once

#include "common/base/util.h"

struct pins {
	char *system_dir, *own_dir;
	const char *dir; /* one of the two, or NULL while nothing is pinned */
	uint32_t generation, serial;
	bool refused; /* pinning has failed, and that was said */
};

/* A link, which is held by a pin while there is a folder and by a descriptor otherwise. */
struct held {
	int fd;
	uint32_t serial;
};

/* Finds the folder of an earlier collector, if there is one. */
void pins_init(struct pins *pins, const char *state);
void pins_free(struct pins *pins);
int pins_create(struct pins *pins);
void pins_remove(struct pins *pins);
/* Removes the links of this generation, or those of all others. */
void pins_remove_links(struct pins *pins, bool own);

int pins_put_map(const struct pins *pins, const char *name, int fd);
int pins_get_map(const struct pins *pins, const char *name);

struct held held_new(struct pins *pins, int link_fd);
void held_pin(const struct pins *pins, struct held *link);
void held_unpin(const struct pins *pins, struct held *link); /* before pins_remove() */
void held_detach(const struct pins *pins, struct held *link);
