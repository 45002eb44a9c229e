#include "common/base/signing.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/base/file.h"
#include "common/base/sha256.h"
#include "common/base/yaml.h"

DEFINE_AUTO(EVP_MD_CTX *, EVP_MD_CTX_free)
DEFINE_AUTO(EVP_PKEY *, EVP_PKEY_free)
DEFINE_AUTO(BIO *, BIO_free)

/* Stands in for OpenSSL's prompt, which would wait on the terminal. */
static int no_passphrase(UNUSED char *out, UNUSED int size, UNUSED int writing, UNUSED void *data)
{
	return -1;
}

/*
 * The DER forms of Ed25519 keys are a fixed prefix and the 32 bytes. Reading them directly spares
 * each collector start the milliseconds that OpenSSL takes to set up its decoders.
 */
static const struct key_form {
	const char *label;
	const char *der;
	size_t der_len;
} private_form = { "PRIVATE KEY",
		   "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20", 16 },
  public_form = { "PUBLIC KEY", "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00", 12 };

static int key_read(const char *path, const struct key_form *form, uint8_t key[PUBLIC_KEY_SIZE],
		    struct error *err)
{
	AUTO(buf_free) struct buf text = { 0 };
	unsigned char *der = NULL;
	long len = 0;
	int code = yaml_read_text(path, &text, err);

	if (code)
		return code;

	AUTO(BIO_free) BIO *in = BIO_new_mem_buf(buf_str(&text), (int)text.len);
	bool good = in &&
		    PEM_bytes_read_bio(&der, &len, NULL, form->label, in, no_passphrase, NULL) &&
		    (size_t)len == form->der_len + PUBLIC_KEY_SIZE &&
		    memcmp(der, form->der, form->der_len) == 0;

	if (good)
		memcpy(key, der + form->der_len, PUBLIC_KEY_SIZE);
	OPENSSL_clear_free(der, len);
	OPENSSL_cleanse(text.data, text.len);
	ERR_clear_error();
	if (!good)
		return error_set(err, -EINVAL, "%s: not an Ed25519 key in PEM; expected BEGIN %s",
				 path, form->label);
	return 0;
}

static int key_write(const char *path, const struct key_form *form,
		     const uint8_t key[PUBLIC_KEY_SIZE], struct error *err)
{
	AUTO(BIO_free) BIO *out = BIO_new(BIO_s_secmem());
	uint8_t der[2 * PUBLIC_KEY_SIZE];
	char *text = NULL;

	memcpy(der, form->der, form->der_len);
	memcpy(der + form->der_len, key, PUBLIC_KEY_SIZE);
	if (!out ||
	    !PEM_write_bio(out, form->label, "", der, (long)form->der_len + PUBLIC_KEY_SIZE))
		abort();
	OPENSSL_cleanse(der, sizeof(der));

	size_t len = BIO_get_mem_data(out, &text);
	int code = file_replace(path, text, len, 0600);

	return code ? error_set(err, code, "cannot write %s: %s", path, strerror(-code)) : 0;
}

static int key_from_seed(uint8_t seed[PUBLIC_KEY_SIZE], struct signing_key *key, struct error *err)
{
	size_t len = PUBLIC_KEY_SIZE;

	key->secret = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, seed, len);
	OPENSSL_cleanse(seed, len);
	if (!key->secret || !EVP_PKEY_get_raw_public_key(key->secret, key->public, &len))
		return error_set(err, -ENOTSUP,
				 "OpenSSL offers no Ed25519 here; enable its default provider");
	return 0;
}

int signing_key_load(const char *path, struct signing_key *key, struct error *err)
{
	uint8_t seed[PUBLIC_KEY_SIZE];
	int code = key_read(path, &private_form, seed, err);

	return code ? code : key_from_seed(seed, key, err);
}

int signing_key_create(const char *path, struct signing_key *key, struct error *err)
{
	uint8_t seed[PUBLIC_KEY_SIZE];

	arc4random_buf(seed, sizeof(seed));
	int code = key_write(path, &private_form, seed, err);

	return code ? code : key_from_seed(seed, key, err);
}

void signing_key_free(struct signing_key *key)
{
	EVP_PKEY_free(MOVE(key->secret));
}

/* As a hub lists the keys of its hosts. */
static bool key_read_hex(const char *path, uint8_t key[PUBLIC_KEY_SIZE])
{
	AUTO(buf_free) struct buf text = { 0 };

	if (yaml_read_text(path, &text, NULL))
		return false;
	buf_truncate(&text, strcspn(buf_str(&text), " \r\n"));
	return hex_parse(buf_str(&text), key, PUBLIC_KEY_SIZE) == 0;
}

int public_key_load(const char *path, uint8_t key[PUBLIC_KEY_SIZE], struct error *err)
{
	struct signing_key pair = { 0 };
	int code = key_read(path, &public_form, key, err);

	if (code == -EINVAL && key_read_hex(path, key))
		return 0;
	if (code == -EINVAL && signing_key_load(path, &pair, NULL) == 0) {
		memcpy(key, pair.public, PUBLIC_KEY_SIZE);
		code = 0;
	}
	signing_key_free(&pair);
	return code;
}

int public_key_save(const char *path, const struct signing_key *key, struct error *err)
{
	return key_write(path, &public_form, key->public, err);
}

void key_fingerprint(const uint8_t key[PUBLIC_KEY_SIZE], char out[FINGERPRINT_SIZE])
{
	AUTO(buf_free) struct buf text = { 0 };
	uint8_t hash[HASH_SIZE];

	sha256(key, PUBLIC_KEY_SIZE, hash);
	buf_add_hex(&text, hash, FINGERPRINT_SIZE / 2);
	memcpy(out, buf_str(&text), FINGERPRINT_SIZE);
}

void key_sign(const struct signing_key *key, const void *message, size_t len,
	      uint8_t signature[SIGNATURE_SIZE])
{
	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *context = EVP_MD_CTX_new();
	size_t signature_len = SIGNATURE_SIZE;

	if (!context || EVP_DigestSignInit(context, NULL, NULL, NULL, key->secret) != 1 ||
	    EVP_DigestSign(context, signature, &signature_len, message, len) != 1)
		abort();
}

bool key_signed(const uint8_t key[PUBLIC_KEY_SIZE], const void *message, size_t len,
		const uint8_t signature[SIGNATURE_SIZE])
{
	AUTO(EVP_PKEY_free) EVP_PKEY *public = NULL;
	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *context = EVP_MD_CTX_new();

	public = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key, PUBLIC_KEY_SIZE);
	return public && context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, public) == 1 &&
	       EVP_DigestVerify(context, signature, SIGNATURE_SIZE, message, len) == 1;
}

int hex_parse(const char *text, void *bytes, size_t size)
{
	size_t len = 0;
	bool good = text && strlen(text) == 2 * size &&
		    OPENSSL_hexstr2buf_ex(bytes, size, &len, text, '\0');

	ERR_clear_error();
	return good ? 0 : -EINVAL;
}
