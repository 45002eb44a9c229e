/*
 * Conventions that every folder shares.
 *
 * A function that can fail returns a negative errno and writes its outputs only on success. Where
 * a person must read the cause it also fills a struct error; whoever decides what happens next
 * logs it. Allocation does not fail: input sizes are bounded before memory is asked for, and a
 * process that still gets none aborts, which the collector is built to survive.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(fmt, first) __attribute__((format(printf, fmt, first)))
#define UNUSED __attribute__((unused))
#ifndef MIN
/* Each argument is evaluated once, so it may read a clock. The counter keeps nested names apart. */
#define MIN(a, b) CHOOSE(a, <, b, __COUNTER__)
#define MAX(a, b) CHOOSE(a, >, b, __COUNTER__)
#define CHOOSE(a, op, b, number) CHOOSE_NAMED(a, op, b, number)
#define CHOOSE_NAMED(a, op, b, n)                                        \
	({                                                               \
		__typeof__(1 ? (a) : (b)) left##n = (a), right##n = (b); \
		left##n op right##n ? left##n : right##n;                \
	})
#endif

#define NS_PER_MS 1000000LL
#define NS_PER_SEC 1000000000LL

/* AUTO(thing_free) struct thing *t: freed with its scope, unless MOVE(t) hands it on. */
#define AUTO(release) __attribute__((cleanup(release##_auto)))
#define DEFINE_AUTO(type, release)                           \
	static inline UNUSED void release##_auto(type *slot) \
	{                                                    \
		if (*slot)                                   \
			release(*slot);                      \
	}
#define MOVE(pointer)                                   \
	({                                              \
		__typeof__(pointer) moved_ = (pointer); \
		(pointer) = NULL;                       \
		moved_;                                 \
	})
#define MOVE_FD(fd)                \
	({                         \
		int moved_ = (fd); \
		(fd) = -1;         \
		moved_;            \
	})

/* AUTO(free) char *text; */
static inline void free_auto(void *slot)
{
	free(*(void **)slot);
}

/* AUTO(close) int fd; */
static inline void close_auto(const int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	errno = saved;
}

/* Equal strings; NULL equals only NULL. */
static inline bool streq(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

/* What follows the prefix, or NULL if the text does not start with it. */
static inline const char *skip_prefix(const char *text, const char *prefix)
{
	size_t len = strlen(prefix);

	return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))
ALLOCATES void *xalloc(size_t size); /* zeroed */
ALLOCATES void *xresize(void *items, size_t count, size_t size);
ALLOCATES char *xstrndup(const char *text, size_t len);
ALLOCATES PRINTF(1, 2) char *xprintf(const char *fmt, ...);
char *xstrdup(const char *text); /* NULL stays NULL */

/* Appends a zeroed element to a heap array that only ever grew this way; yields its address. */
#define ARRAY_PUSH(items, count) \
	((items) = array_grow((items), (count), sizeof(__typeof__(*(items)))), &(items)[(count)++])
ALLOCATES void *array_grow(void *items, size_t count, size_t size);

/* One line that names the thing, the cause and the mend. */
struct error {
	char text[1024];
};

/* Both return code, and accept a NULL err. error_prefix() puts "PREFIX: " before the text. */
PRINTF(3, 4) int error_set(struct error *err, int code, const char *fmt, ...);
PRINTF(3, 4) int error_prefix(struct error *err, int code, const char *fmt, ...);

extern const char *program_name; /* "cgwarden", unless main() has set another */
/* "cgwarden: TEXT" on stderr, in one write, with control characters made visible. */
PRINTF(1, 2) void log_line(const char *fmt, ...);
/* Set by --verbose. log_debug() does not even work out its arguments without it. */
extern bool log_verbose;
#define log_debug(...) (log_verbose ? log_line(__VA_ARGS__) : (void)0)

int64_t clock_wall_ns(void);
int64_t clock_monotonic_ns(void);
int64_t clock_boot_ns(void); /* the clock that the BPF programs read */
int64_t clock_thread_cpu_ns(void); /* how long this thread has run */

/* Writes digits random hexadecimal digits and a NUL. */
void random_hex(char *out, size_t digits);

/* "EPERM" for EPERM, "ok" for 0. The result is static. */
const char *errno_name(int code);

/* Fast and the same in every release, so it may be stored. Not for secrets or integrity. */
uint64_t hash_bytes(const void *data, size_t len, uint64_t seed);
