#include "snapshots/cipher.h"

#include <ctype.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/evp.h>
#include <sys/random.h>
#include <zstd.h>

#include "common/base/file.h"

#define FORMAT_VERSION 2
#define MAGIC_SIZE 7
#define KEY_ID_SIZE 8
#define KEY_SIZE 32
#define NAMING_KEY_SIZE 16
#define NONCE_SIZE 12
#define TAG_SIZE 16
#define SECRET_MIN 16
#define SECRET_MAX 4096
#define ZSTD_LEVEL 1 /* a call is waiting */

enum method {
	METHOD_PLAIN,
	METHOD_ZSTD,
};

struct cipher {
	EVP_CIPHER_CTX *sealing;
	EVP_MAC_CTX *naming;
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *decompressor;
	uint8_t key_id[KEY_ID_SIZE];
	struct buf plaintext;
};

/* With right arguments these calls fail only without memory, or with a broken OpenSSL. */
static void must(bool worked)
{
	if (!worked) {
		log_line("OpenSSL or zstd failed: out of memory, or no ChaCha20 and SipHash");
		abort();
	}
}

static void derive(const void *secret, size_t len, const char *label, uint8_t out[KEY_SIZE])
{
	must(EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, secret, len, (const uint8_t *)label,
		       strlen(label), out, KEY_SIZE, NULL));
}

/*
 * A call waits while files are named and sealed. Many virtual CPUs have no instructions for AES and
 * SHA-256, which are then ten times slower than these two, and these need none.
 */
static struct cipher *cipher_new(const void *secret, size_t len)
{
	struct cipher *cipher = xalloc(sizeof(*cipher));
	EVP_MAC *siphash = EVP_MAC_fetch(NULL, "SIPHASH", NULL);
	uint8_t key[KEY_SIZE];

	must(siphash);
	cipher->sealing = EVP_CIPHER_CTX_new();
	cipher->naming = EVP_MAC_CTX_new(siphash);
	cipher->compressor = ZSTD_createCCtx();
	cipher->decompressor = ZSTD_createDCtx();
	EVP_MAC_free(siphash);
	must(cipher->sealing && cipher->naming && cipher->compressor && cipher->decompressor);

	derive(secret, len, "cgwarden snapshot encryption", key);
	must(EVP_CipherInit_ex(cipher->sealing, EVP_chacha20_poly1305(), NULL, key, NULL, 1));
	derive(secret, len, "cgwarden snapshot naming", key);
	must(EVP_MAC_init(cipher->naming, key, NAMING_KEY_SIZE, NULL));
	derive(secret, len, "cgwarden snapshot key id", key);
	memcpy(cipher->key_id, key, KEY_ID_SIZE);
	return cipher;
}

void cipher_preload(void)
{
	static const char any_secret[SECRET_MIN];

	cipher_free(cipher_new(any_secret, sizeof(any_secret)));
}

int cipher_load(const char *key_file, struct cipher **out, struct error *err)
{
	AUTO(buf_free) struct buf secret = { 0 };
	int ret = file_read(AT_FDCWD, key_file, SECRET_MAX, &secret);

	if (ret && ret != -EFBIG)
		return error_set(err, ret, "cannot read the snapshot key %s: %s", key_file,
				 strerror(-ret));
	/* A key that has been through an editor or a secret store is still the same key. */
	if (skip_prefix(buf_str(&secret), "\xef\xbb\xbf"))
		buf_drop(&secret, 3);
	while (secret.len && isspace((unsigned char)secret.data[secret.len - 1]))
		buf_truncate(&secret, secret.len - 1);
	if (secret.len < SECRET_MIN)
		return error_set(
			err, -EINVAL,
			"the snapshot key %s must have %d to %d bytes; \"openssl rand -hex 32\" makes one",
			key_file, SECRET_MIN, SECRET_MAX);
	*out = cipher_new(secret.data, secret.len);
	OPENSSL_cleanse(secret.data, secret.len);
	return 0;
}

int cipher_make_key(const char *key_file, struct error *err)
{
	AUTO(free) char *folder = xstrdup(key_file);
	char secret[2 * KEY_SIZE + 1];
	int ret = dir_make(dirname(folder), 0700);

	random_hex(secret, 2 * KEY_SIZE);
	secret[2 * KEY_SIZE] = '\n';
	if (!ret && access(key_file, F_OK))
		ret = file_replace(key_file, secret, sizeof(secret), 0600);
	if (ret)
		return error_set(err, ret, "cannot make the snapshot key %s: %s", key_file,
				 strerror(-ret));
	return 0;
}

void cipher_free(struct cipher *cipher)
{
	if (!cipher)
		return;
	EVP_CIPHER_CTX_free(cipher->sealing);
	EVP_MAC_CTX_free(cipher->naming);
	ZSTD_freeCCtx(cipher->compressor);
	ZSTD_freeDCtx(cipher->decompressor);
	buf_free(&cipher->plaintext);
	free(cipher);
}

struct object_id cipher_name(struct cipher *cipher, const void *content, size_t len)
{
	struct object_id id = { 0 };
	size_t mac_len;

	/* Without a key, init starts again with the one that it has. */
	must(EVP_MAC_init(cipher->naming, NULL, 0, NULL) &&
	     EVP_MAC_update(cipher->naming, content, len) &&
	     EVP_MAC_final(cipher->naming, id.bytes, &mac_len, sizeof(id.bytes)));
	return id;
}

void cipher_seal(struct cipher *cipher, const void *label, size_t label_len, const void *content,
		 size_t len, struct buf *out)
{
	uint8_t *nonce = (uint8_t *)buf_reserve(out, NONCE_SIZE + 1 + len + TAG_SIZE);
	uint8_t *text = nonce + NONCE_SIZE;
	/* It has only as much room as the content takes, so it fails where it would gain nothing.
	 */
	size_t size =
		ZSTD_compressCCtx(cipher->compressor, text + 1, len, content, len, ZSTD_LEVEL);
	int done;

	text[0] = METHOD_ZSTD;
	if (ZSTD_isError(size)) {
		text[0] = METHOD_PLAIN;
		memcpy(text + 1, content, len);
		size = len;
	}
	size++;
	must(getrandom(nonce, NONCE_SIZE, 0) == NONCE_SIZE &&
	     EVP_CipherInit_ex(cipher->sealing, NULL, NULL, NULL, nonce, 1) &&
	     EVP_CipherUpdate(cipher->sealing, NULL, &done, label, (int)label_len) &&
	     EVP_CipherUpdate(cipher->sealing, text, &done, text, (int)size) &&
	     EVP_CipherFinal_ex(cipher->sealing, text + size, &done) &&
	     EVP_CIPHER_CTX_ctrl(cipher->sealing, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, text + size));
	buf_truncate(out, out->len + NONCE_SIZE + size + TAG_SIZE);
}

int cipher_open(struct cipher *cipher, const void *label, size_t label_len, const void *sealed,
		size_t len, struct buf *out)
{
	uint8_t *nonce = (uint8_t *)sealed, *text;
	unsigned long long content_len;
	size_t size;
	int done;

	buf_truncate(out, 0);
	if (len <= NONCE_SIZE + TAG_SIZE || len > SEALED_MAX)
		return -EBADMSG;
	size = len - NONCE_SIZE - TAG_SIZE;
	text = (uint8_t *)buf_reserve(&cipher->plaintext, size);
	must(EVP_CipherInit_ex(cipher->sealing, NULL, NULL, NULL, nonce, 0) &&
	     EVP_CipherUpdate(cipher->sealing, NULL, &done, label, (int)label_len) &&
	     EVP_CipherUpdate(cipher->sealing, text, &done, nonce + NONCE_SIZE, (int)size) &&
	     EVP_CIPHER_CTX_ctrl(cipher->sealing, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE,
				 nonce + NONCE_SIZE + size));
	if (EVP_CipherFinal_ex(cipher->sealing, text + size, &done) <= 0 || text[0] > METHOD_ZSTD)
		return -EBADMSG;
	if (text[0] == METHOD_PLAIN) {
		buf_add(out, text + 1, size - 1);
		return 0;
	}
	content_len = ZSTD_getFrameContentSize(text + 1, size - 1);
	if (content_len > SEALED_CONTENT_MAX ||
	    ZSTD_decompressDCtx(cipher->decompressor, buf_reserve(out, content_len), content_len,
				text + 1, size - 1) != content_len)
		return -EBADMSG;
	buf_truncate(out, content_len);
	return 0;
}

void cipher_add_header(const struct cipher *cipher, const char *magic, struct buf *out)
{
	buf_add(out, magic, MAGIC_SIZE);
	buf_add_char(out, FORMAT_VERSION);
	buf_add(out, cipher->key_id, KEY_ID_SIZE);
}

int cipher_check_header(const struct cipher *cipher, const char *magic, const void *header)
{
	const uint8_t *bytes = header;

	if (memcmp(bytes, magic, MAGIC_SIZE) != 0)
		return -EBADMSG;
	if (bytes[MAGIC_SIZE] != FORMAT_VERSION)
		return -EPROTONOSUPPORT;
	if (memcmp(bytes + MAGIC_SIZE + 1, cipher->key_id, KEY_ID_SIZE) != 0)
		return -ENOKEY;
	return 0;
}

const char *cipher_problem(int code)
{
	if (code == -EBADMSG)
		return "its saved copy is damaged";
	if (code == -EPROTONOSUPPORT)
		return "it was saved by another version of cgwarden, or is damaged";
	if (code == -ENOKEY)
		return "it was saved with another key; check snapshots.key_file";
	return strerror(-code);
}
