/*
 * The calls that have been taken from a seccomp listener and wait for their answer.
 *
 * Until a call is taken, a signal can interrupt it, and a program whose handler lacks SA_RESTART
 * then sees EINTR from an exec or an open. Once it is taken, only a fatal signal can. So a thread
 * that does nothing else takes each call at once, also while another is being decided or there is
 * no collector.
 *
 * The calls lie in shared memory that the collector keeps open, so that the next keeper finishes
 * those which a dead one had taken. It is an array of struct seccomp_notif; a pid of 0 is free.
 */
#pragma once

#include <linux/seccomp.h>

#include "common/base/util.h"

struct inbox;

/* Returns the descriptor of new memory for an inbox. */
int inbox_memory_new(void);
/* Checks that the descriptors are what they should be. They stay the caller's, and must stay open.
 */
int inbox_open(int listener, int memory, struct inbox **out, struct error *err);
void inbox_close(struct inbox *inbox);

/* An eventfd that counts the calls as they come. Read it before inbox_next(), not after. */
int inbox_fd(const struct inbox *inbox);
/* The oldest call, or NULL. It stays in the inbox until it is removed. */
struct seccomp_notif *inbox_next(struct inbox *inbox);
void inbox_remove(struct inbox *inbox, struct seccomp_notif *call);
/* The CPU on which the last call was taken, which its caller has just left idle. */
int inbox_cpu(const struct inbox *inbox);
