/* What the collector is made of. Each part keeps its own state and has its own header. */
#pragma once

#include "collector/children.h"
#include "collector/control/server.h"
#include "collector/cpu.h"
#include "collector/intake.h"
#include "collector/loop.h"
#include "collector/recorder.h"
#include "collector/sandboxes/sandbox.h"
#include "collector/service.h"
#include "collector/settings.h"
#include "collector/tracer/tracer.h"
#include "rules/engine/engine.h"

struct collector {
	const struct collector_options *options;
	struct settings *settings;
	struct redactor *redactor;
	struct engine *engine;
	struct tracer *tracer;
	struct loop loop;
	struct recorder recorder;
	struct intake intake;
	struct sandboxes sandboxes;
	struct server server;
	struct cpu_use cpu;
	struct children children;
	struct service service;
	struct user_hooks hooks;
	int64_t started;
	bool stopping;
};

/* collector/policy.c: puts the settings in force, at the start and at each reload. */
int policy_apply(struct collector *collector, struct settings **settings, const char *by,
		 struct error *err);
int policy_reload(struct collector *collector, const char *by, struct error *err);

/* collector/recovery.c: rebuilds the engine and the sandboxes from the journal's last segment. */
int recovery_read(struct collector *collector, struct error *err);
