/* The store's key, and what is done with it: naming, compressing and encrypting. */
#pragma once

#include "common/base/buf.h"

#define SEALED_CONTENT_MAX (16 << 20)
#define SEALED_MAX (SEALED_CONTENT_MAX + 64)
#define FILE_HEADER_SIZE 16

struct object_id {
	uint8_t bytes[16];
};

struct cipher;

/* Has OpenSSL load its algorithms, so that processes forked afterwards need not. */
void cipher_preload(void);
/* -ENOENT if there is no such file. */
int cipher_load(const char *key_file, struct cipher **out, struct error *err);
/* Makes a key file, unless another process just has. */
int cipher_make_key(const char *key_file, struct error *err);
void cipher_free(struct cipher *cipher);

struct object_id cipher_name(struct cipher *cipher, const void *content, size_t len);
/* Appends the content, sealed. It opens only with the same label, which is not stored. */
void cipher_seal(struct cipher *cipher, const void *label, size_t label_len, const void *content,
		 size_t len, struct buf *out);
/* Replaces what out holds by the content; -EBADMSG if a single bit is wrong. */
int cipher_open(struct cipher *cipher, const void *label, size_t label_len, const void *sealed,
		size_t len, struct buf *out);

/* magic has seven letters. */
void cipher_add_header(const struct cipher *cipher, const char *magic, struct buf *out);
/* -EBADMSG for damage, -EPROTONOSUPPORT for another version, -ENOKEY for another key. */
int cipher_check_header(const struct cipher *cipher, const char *magic, const void *header);
/* The words for those three, and strerror() for other codes. */
const char *cipher_problem(int code);
