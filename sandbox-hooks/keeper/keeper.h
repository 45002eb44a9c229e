/*
 * The keeper serves seccomp listeners from a process of its own, a thread for each, so that a slow
 * file system delays one sandbox only and gated calls outlive both the collector and run. It reads
 * a call's arguments, asks the collector (MESSAGE_KEEP in common/protocol/message.h), and asks
 * again after reconnecting. The collector starts it as "cgwarden keeper" with a channel on
 * KEEPER_CHANNEL_FD; it ends when that channel is closed and its last listener has no task left.
 *
 * With each listener comes a slot: the memory of its inbox (sandbox-hooks/keeper/inbox.h).
 */
#pragma once

#include "common/base/util.h"

#define KEEPER_CHANNEL_FD 3 /* SOCK_SEQPACKET */

int keeper_main(const char *state);
int keeper_slot_new(void);
/* Does not wait for the keeper. The descriptors stay the caller's. */
int keeper_hand(int channel, const char *sandbox_id, int listener, int slot);
