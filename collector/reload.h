/*
 * Puts a configuration in force: all of it, or none. Reading the files and compiling the rules is a
 * job's work, so that gated calls are answered under the old rules meanwhile.
 */
#pragma once

#include "collector/jobs.h"
#include "collector/sandboxes/sandbox.h"
#include "collector/service.h"
#include "rules/engine/compilation.h"

struct reloader {
	struct sandboxes *sandboxes;
	struct service *service;
	struct jobs *jobs;
	struct settings *settings; /* those in force */
	struct compilation *compilation; /* of the first ones, until they are in force */
};

/* The collector's start goes through the same three steps, on its own thread. */
int reload_first_read(struct reloader *reloader, struct error *err);
int reload_first_check(struct reloader *reloader, struct error *err); /* it needs the tracer */
/* since is the time of the journal's last record, or 0; stopped, whether that said so. */
int reload_first_apply(struct reloader *reloader, int64_t since, bool stopped, struct error *err);

/*
 * offered is a signed policy to take as well, or NULL; it must last until done is called. done may
 * be NULL: a failure is then logged.
 */
void reload_request(struct reloader *reloader, const char *by, const char *offered,
		    void (*done)(void *context, int result, const struct error *err),
		    void *context);
void reloader_free(struct reloader *reloader);
