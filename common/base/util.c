#include "common/base/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

static void *allocated(void *memory)
{
	if (!memory) {
		fputs("cgwarden: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *xalloc(size_t size)
{
	return allocated(calloc(1, size ? size : 1));
}

void *xresize(void *items, size_t count, size_t size)
{
	return allocated(reallocarray(items, count ? count : 1, size ? size : 1));
}

char *xstrndup(const char *text, size_t len)
{
	return allocated(strndup(text, len));
}

char *xstrdup(const char *text)
{
	return text ? allocated(strdup(text)) : NULL;
}

char *xprintf(const char *fmt, ...)
{
	va_list args;
	char *text;

	va_start(args, fmt);
	if (vasprintf(&text, fmt, args) < 0)
		text = NULL;
	va_end(args);
	return allocated(text);
}

/* The capacity is the next power of two, so it need not be stored. */
void *array_grow(void *items, size_t count, size_t size)
{
	if (!items || (count & (count - 1)) == 0)
		items = xresize(items, count ? count * 2 : 1, size);
	memset((char *)items + count * size, 0, size);
	return items;
}

int error_set(struct error *err, int code, const char *fmt, ...)
{
	struct error made;
	va_list args;

	if (!err)
		return code;
	va_start(args, fmt);
	vsnprintf(made.text, sizeof(made.text), fmt, args);
	va_end(args);
	*err = made;
	return code;
}

int error_prefix(struct error *err, int code, const char *fmt, ...)
{
	char prefix[sizeof(err->text)];
	va_list args;

	if (!err)
		return code;
	va_start(args, fmt);
	vsnprintf(prefix, sizeof(prefix), fmt, args);
	va_end(args);
	return error_set(err, code, "%s: %s", prefix, err->text);
}

static int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

int64_t clock_wall_ns(void)
{
	return clock_ns(CLOCK_REALTIME);
}

int64_t clock_monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

int64_t clock_boot_ns(void)
{
	return clock_ns(CLOCK_BOOTTIME);
}

int64_t clock_thread_cpu_ns(void)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

void random_hex(char *out, size_t digits)
{
	for (size_t done = 0; done < digits;) {
		ssize_t got = getrandom(out + done, digits - done, 0);

		if (got < 0 && errno != EINTR)
			abort();
		done += MAX(got, 0);
	}
	for (size_t i = 0; i < digits; i++)
		out[i] = "0123456789abcdef"[out[i] & 15];
	out[digits] = '\0';
}

const char *errno_name(int code)
{
	const char *name = code ? strerrorname_np(abs(code)) : "ok";

	return name ? name : "EUNKNOWN";
}

static uint64_t hash_fold(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ (hash >> 29);
}

uint64_t hash_bytes(const void *data, size_t len, uint64_t seed)
{
	uint64_t hash = hash_fold(seed + 0x243f6a8885a308d3ULL, len);
	const uint8_t *at = data;
	uint64_t word;

	for (; len >= sizeof(word); at += sizeof(word), len -= sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = hash_fold(hash, word);
	}
	for (word = 0; len; len--)
		word = word << 8 | at[len - 1];
	return hash_fold(hash_fold(hash, word), hash >> 32);
}
