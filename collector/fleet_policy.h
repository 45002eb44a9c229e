/*
 * The signed policy that this host has from its hub (common/protocol/signed_policy.h). The service
 * only hands one in. Whether it is taken is decided here, from files that only root can write: the
 * public key in "hub.policy_key_file", and in the state folder the host's labels and its last good
 * policy. These functions use the disk, so they are not for the collector's loop.
 */
#pragma once

#include "common/protocol/config.h"
#include "common/protocol/signed_policy.h"

/* It starts out zeroed, which stands for none. */
struct fleet_policy {
	struct buf text;
	struct signed_policy content;
};

/* Signed texts that a policy is chosen from. Either may be NULL. */
struct fleet_texts {
	const char *in_force; /* without it, the stored one is read */
	const char *offered;
};

/*
 * The offered policy, or an error that says why it is refused; without an offer, the one that the
 * host has. A configuration without the key leaves the host with none.
 */
int fleet_policy_choose(const char *state, const struct config *config, struct fleet_texts texts,
			struct fleet_policy *policy, struct error *err);
int fleet_policy_store(const char *state, const char *text, struct error *err);
void fleet_policy_free(struct fleet_policy *policy);

/*
 * Stores the labels that the hub gave the host, unless it has some. So a hub that is taken over
 * later cannot move the host into a group whose policy is more lenient.
 */
int fleet_labels_pin(const char *state, struct strlist labels, struct error *err);
