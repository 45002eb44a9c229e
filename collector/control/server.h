/* The control socket: it accepts connections, and gives each message to its handler. */
#pragma once

#include "collector/control/operation.h"
#include "collector/cpu.h"

struct server {
	struct operation_scope scope;
	struct clients clients;
	const struct service *service;
	struct cpu_use *cpu;
	int fd; /* 0 until it is open */
	bool used; /* somebody has connected */
	bool answers_wait; /* of some client */
	bool finished; /* a transient collector has told its last client that it ends */
	struct arena arena; /* for the call that a keeper asks about */
};

/* Set scope, service and cpu first. */
int server_open(struct server *server, struct error *err);
/* The jobs of its operations must have been abandoned. */
void server_close(struct server *server, bool remove_socket);
/* Sends the replies that are ready, and frees dead clients. */
void server_poll(struct server *server);
/* Whether anyone is connected but this client, which may be NULL, and our own helpers. */
bool server_in_use(const struct server *server, const struct client *except);
