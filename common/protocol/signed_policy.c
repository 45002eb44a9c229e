#include "common/protocol/signed_policy.h"

#define CONTEXT "cgwarden policy 1"

void signed_policy_write(struct buf *out, const struct signing_key *key, int64_t serial,
			 struct strlist labels, const char *policy)
{
	AUTO(buf_free) struct buf text = { 0 }, message = { 0 };
	uint8_t signature[SIGNATURE_SIZE];

	json_open(&text, NULL);
	json_int(&text, "serial", serial);
	json_pairs(&text, "labels", labels);
	json_raw(&text, "policy", policy);
	json_close(&text);

	strlist_add(&message, CONTEXT);
	buf_add(&message, text.data, text.len);
	key_sign(key, message.data, message.len, signature);
	json_open(out, NULL);
	json_hex(out, "key", key->public, PUBLIC_KEY_SIZE);
	json_hex(out, "signature", signature, sizeof(signature));
	json_str(out, "signed", text.data);
	json_close(out);
}

int signed_policy_read(const char *text, size_t len, const uint8_t *key,
		       struct signed_policy *policy, struct error *err)
{
	AUTO(signed_policy_free) struct signed_policy read = { 0 };
	AUTO(cJSON_Delete) cJSON *envelope = NULL;
	AUTO(buf_free) struct buf message = { 0 };
	uint8_t signature[SIGNATURE_SIZE];
	char signer[FINGERPRINT_SIZE], trusted[FINGERPRINT_SIZE];
	const char *inner;

	if (len > SIGNED_POLICY_MAX)
		return error_set(err, -E2BIG, "a signed policy may have %d MiB",
				 SIGNED_POLICY_MAX >> 20);
	json_parse(text, len, &envelope, NULL);
	inner = json_get_str(envelope, "signed");
	if (!inner || hex_parse(json_get_str(envelope, "key"), read.key, sizeof(read.key)) ||
	    hex_parse(json_get_str(envelope, "signature"), signature, sizeof(signature)))
		return error_set(err, -EACCES,
				 "the policy is not signed; use \"cgwarden-hub policy sign\"");
	strlist_add(&message, CONTEXT);
	buf_add_str(&message, inner);
	if (!key_signed(read.key, message.data, message.len, signature))
		return error_set(err, -EACCES, "the policy has been altered since it was signed");
	if (key && memcmp(key, read.key, PUBLIC_KEY_SIZE) != 0) {
		key_fingerprint(read.key, signer);
		key_fingerprint(key, trusted);
		return error_set(err, -EACCES,
				 "the policy is signed with the key %s, and not with %s", signer,
				 trusted);
	}

	json_parse(inner, strlen(inner), &read.document, NULL);
	read.serial = json_get_int(read.document, "serial", 0);
	read.policy = json_get(read.document, "policy");
	json_get_pairs(read.document, "labels", &read.labels);
	if (read.serial <= 0 || !cJSON_IsObject(read.policy))
		return error_set(err, -EINVAL, "the signed policy is damaged; sign it again");
	*policy = read;
	read = (struct signed_policy){ 0 };
	return 0;
}

bool signed_policy_is_for(const struct signed_policy *policy, struct strlist host_labels)
{
	STRLIST_EACH(pair, strlist_of(&policy->labels))
		if (!strlist_has(host_labels, pair))
			return false;
	return true;
}

void signed_policy_free(struct signed_policy *policy)
{
	cJSON_Delete(policy->document);
	buf_free(&policy->labels);
	*policy = (struct signed_policy){ 0 };
}
