/*
 * JSON is parsed with cJSON and written here, since cJSON rounds large integers and passes bad
 * UTF-8 on. The writer keeps no state: it adds a comma unless the buffer is empty or ends in
 * "{", "[", ":" or a newline. A NULL key writes an array element or a top-level value.
 *
 * Output is always valid UTF-8 without raw control characters: other bytes are written as the
 * text \xNN. Only records promise that those bytes can be recovered (see event_to_json()).
 */
#pragma once

#include <cjson/cJSON.h>

#include "common/base/buf.h"

DEFINE_AUTO(cJSON *, cJSON_Delete)

void json_open(struct buf *out, const char *key); /* { */
void json_close(struct buf *out);
void json_open_array(struct buf *out, const char *key);
void json_close_array(struct buf *out);
void json_str(struct buf *out, const char *key, const char *value); /* NULL writes nothing */
void json_strn(struct buf *out, const char *key, const char *value, size_t len);
void json_int(struct buf *out, const char *key, int64_t value);
void json_milli(struct buf *out, const char *key, int64_t thousandths); /* 1500 is 1.5 */
void json_bool(struct buf *out, const char *key, bool value);
void json_hex(struct buf *out, const char *key, const void *data, size_t len);
void json_time(struct buf *out, const char *key, int64_t ns);
void json_raw(struct buf *out, const char *key, const char *json); /* NULL writes nothing */
void json_list(struct buf *out, const char *key, struct strlist list);
void json_hex_list(struct buf *out, const char *key, struct strlist list); /* for any bytes */
void json_pairs(struct buf *out, const char *key, struct strlist pairs); /* "K=V" to an object */

/* The two halves of json_strn(), for records: with hex_backslash a backslash is written \x5c. */
void json_key(struct buf *out, const char *key);
/* Returns whether the text was valid UTF-8. */
bool json_quote(struct buf *out, const char *text, size_t len, bool hex_backslash);

/* One value and nothing but white space after it; a byte-order mark is skipped. */
int json_parse(const char *text, size_t len, cJSON **out, struct error *err);
/* Whether it is one value that can be copied into a record as it is. */
bool json_is_line(const char *text);
/* Members of an object, which may be NULL; an absent one or one of another type is NULL/false. */
const cJSON *json_get(const cJSON *object, const char *key);
const char *json_get_str(const cJSON *object, const char *key);
int64_t json_get_int(const cJSON *object, const char *key, int64_t fallback);
bool json_get_bool(const cJSON *object, const char *key);
void json_get_pairs(const cJSON *object, const char *key, struct buf *pairs);
/* Appends the items of what json_hex_list() wrote to a strlist; false if it is anything else. */
bool json_get_hex_list(const cJSON *array, struct buf *list);
/* Appends each string in the value, at any depth, to a strlist. */
void json_get_strings(const cJSON *value, struct buf *list);
/* Writes a parsed value again. */
void json_value(struct buf *out, const char *key, const cJSON *value);
