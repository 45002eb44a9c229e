/* Text as people write and read it: durations, sizes, times, globs, paths and safe display. */
#pragma once

#include "common/base/buf.h"

#define DURATION_NEVER INT64_MAX
#define TIME_TEXT_SIZE 31

/* "90s", "1h30m", "1.5d", "250ms", "2w", "0", "never". */
int duration_parse(const char *text, int64_t *ns);
void duration_format(struct buf *out, int64_t ns); /* the two largest units: "4m12s" */
/* "512", "200MB", "1.5 GiB": kB, MB, GB, TB are powers of 1000; KiB, MiB and so on of 1024. */
int size_parse(const char *text, int64_t *bytes);
void size_format(struct buf *out, int64_t bytes);
/* A whole decimal number and nothing else. */
int int_parse(const char *text, int64_t *value);
/* RFC 3339; also a space for the T, no seconds, a date alone, and no zone (UTC). */
int time_parse(const char *text, int64_t *ns);
void time_format(char out[TIME_TEXT_SIZE], int64_t ns); /* 2026-12-25T10:00:00.123456789Z */

/* "*" and "?" match any byte. */
bool glob_match(const char *pattern, const char *text);
/* "*" and "?" stay within one component; "**" crosses slashes. */
bool glob_match_path(const char *pattern, const char *path);

/* Appends path made absolute against base, without "//", "." and "..". It touches no file. */
void path_join(struct buf *out, const char *base, const char *path);
void path_absolute(struct buf *out, const char *path); /* against the working folder */
bool path_is_under(const char *path, const char *dir); /* dir itself counts */
const char *path_basename(const char *path);

/* The length of the valid UTF-8 sequence at text, or 0. */
size_t utf8_length(const char *text, size_t len);
bool utf8_valid(const char *text, size_t len);
/* The length and value of the character at text if it controls a display; else 0. */
size_t utf8_control(const char *text, size_t len, uint32_t *point);
/* For a terminal: control characters, direction overrides and bad UTF-8 become \xNN. */
void text_add_visible(struct buf *out, const char *text, size_t len);
/* The same for argv, with shell quotes where an argument needs them. */
void text_add_command(struct buf *out, struct strlist argv);
/* Appends the text; beyond max bytes, only its start and its end. Returns whether it was cut. */
bool text_add_ends(struct buf *out, const char *text, size_t max);

/* The index of word in a NULL-terminated list, ignoring case; -1 if it is not there. */
int word_index(const char *word, const char *const *words);
/* Edits from a to b, ignoring case; swapping two neighbours is one. */
size_t word_distance(const char *a, const char *b);
/* Fills err with: unknown WHAT "word" (did you mean "nearest"?), or the list if none is near. */
int word_unknown(struct error *err, const char *what, const char *word, const char *const *words);
