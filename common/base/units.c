/* Durations, sizes and times, from text and to text. */
#include <ctype.h>
#include <strings.h>
#include <time.h>

#include "common/base/text.h"

struct unit {
	const char *name;
	int64_t factor;
};

#define MINUTE (60 * NS_PER_SEC)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* clang-format off */
static const struct unit duration_units[] = {
	{ "d", DAY }, { "h", HOUR }, { "m", MINUTE }, { "s", NS_PER_SEC }, { "ms", NS_PER_MS },
	{ "w", 7 * DAY }, { "week", 7 * DAY }, { "weeks", 7 * DAY }, { "day", DAY }, { "days", DAY },
	{ "hour", HOUR }, { "hours", HOUR }, { "min", MINUTE }, { "minute", MINUTE },
	{ "minutes", MINUTE }, { "sec", NS_PER_SEC }, { "second", NS_PER_SEC },
	{ "seconds", NS_PER_SEC }, { 0 },
};

static const struct unit size_units[] = {
	{ "TB", 1000000000000 }, { "GB", 1000000000 }, { "MB", 1000000 }, { "kB", 1000 }, { "B", 1 },
	{ "TiB", 1LL << 40 }, { "GiB", 1 << 30 }, { "MiB", 1 << 20 }, { "KiB", 1 << 10 },
	{ "T", 1000000000000 }, { "G", 1000000000 }, { "M", 1000000 }, { "k", 1000 },
	{ "Ti", 1LL << 40 }, { "Gi", 1 << 30 }, { "Mi", 1 << 20 }, { "Ki", 1 << 10 }, { "", 1 }, { 0 },
};
/* clang-format on */

#define DURATION_SHOWN_UNITS 5

/* Reads one "1.5 UNIT" and adds it to *total. */
static int quantity_take(const char **text, const struct unit *units, int64_t *total)
{
	const char *at = *text + strspn(*text, " ");
	__int128 digits = 0, scale = 1;
	bool fraction = false;
	size_t len = 0;

	if (!isdigit((unsigned char)*at))
		return -EINVAL;
	for (; isdigit((unsigned char)*at) || (*at == '.' && !fraction); at++) {
		if (++len > 20)
			return -ERANGE;
		if (*at == '.') {
			fraction = true;
			continue;
		}
		digits = digits * 10 + (*at - '0');
		scale *= fraction ? 10 : 1;
	}
	at += strspn(at, " ");
	for (len = 0; isalpha((unsigned char)at[len]);)
		len++;
	for (; units->name; units++) {
		if (strlen(units->name) != len || strncasecmp(units->name, at, len) != 0)
			continue;
		digits = digits * units->factor / scale + *total;
		if (digits > INT64_MAX / 2)
			return -ERANGE;
		*total = (int64_t)digits;
		*text = at + len + strspn(at + len, " ");
		return 0;
	}
	return -EINVAL;
}

int duration_parse(const char *text, int64_t *ns)
{
	int64_t total = 0;

	if (strcasecmp(text, "never") == 0 || streq(text, "0")) {
		*ns = *text == '0' ? 0 : DURATION_NEVER;
		return 0;
	}
	do {
		int ret = quantity_take(&text, duration_units, &total);

		if (ret)
			return ret;
	} while (*text);
	*ns = total;
	return 0;
}

void duration_format(struct buf *out, int64_t ns)
{
	const struct unit *unit = duration_units;

	if (ns == DURATION_NEVER || ns < NS_PER_MS) {
		buf_add_str(out, ns == DURATION_NEVER ? "never" : "0s");
		return;
	}
	while (ns < unit->factor)
		unit++;
	buf_printf(out, "%lld%s", (long long)(ns / unit->factor), unit->name);
	ns %= unit->factor;
	if (++unit < duration_units + DURATION_SHOWN_UNITS - 1 && ns >= unit->factor)
		buf_printf(out, "%lld%s", (long long)(ns / unit->factor), unit->name);
}

int size_parse(const char *text, int64_t *bytes)
{
	int64_t total = 0;
	int ret = quantity_take(&text, size_units, &total);

	if (ret || *text)
		return ret ? ret : -EINVAL;
	*bytes = total;
	return 0;
}

void size_format(struct buf *out, int64_t bytes)
{
	const struct unit *unit = size_units;

	while (unit->factor > 1 && bytes < unit->factor)
		unit++;
	buf_printf(out, "%.*f %s", unit->factor > 1, (double)bytes / (double)unit->factor,
		   unit->name);
}

int int_parse(const char *text, int64_t *value)
{
	long long parsed;
	char *end;

	if (!isdigit((unsigned char)text[*text == '-' || *text == '+']))
		return -EINVAL;
	errno = 0;
	parsed = strtoll(text, &end, 10);
	if (errno || *end)
		return errno ? -ERANGE : -EINVAL;
	*value = parsed;
	return 0;
}

/* Exactly count digits after one of the separators, if any are given, and within min and max. */
static bool digits_take(const char **text, const char *separators, int count, int min, int max,
			int *value)
{
	const char *at = *text;
	int parsed = 0;

	if (separators && (!*at || !strchr(separators, *at++)))
		return false;
	for (; count; count--, at++) {
		if (!isdigit((unsigned char)*at))
			return false;
		parsed = parsed * 10 + (*at - '0');
	}
	if (parsed < min || parsed > max)
		return false;
	*value = parsed;
	*text = at;
	return true;
}

static int64_t fraction_take(const char **text)
{
	int64_t ns = 0;

	if (**text != '.' && **text != ',')
		return 0;
	for (int64_t weight = NS_PER_SEC / 10; isdigit((unsigned char)*++*text); weight /= 10)
		ns += (**text - '0') * weight;
	return ns;
}

static bool zone_parse(const char *text, int *seconds)
{
	int sign, hours, minutes = 0;

	text += *text == ' ';
	sign = *text == '-' ? -1 : 1;
	if (!*text || strcasecmp(text, "Z") == 0 || strcasecmp(text, "UTC") == 0)
		return true;
	if (!digits_take(&text, "+-", 2, 0, 23, &hours))
		return false;
	if (*text && !digits_take(&text, *text == ':' ? ":" : NULL, 2, 0, 59, &minutes))
		return false;
	*seconds = sign * (hours * 60 + minutes) * 60;
	return !*text;
}

int time_parse(const char *text, int64_t *ns)
{
	struct tm date = { 0 };
	int64_t fraction = 0, midnight;
	int day, hour = 0, minute = 0, second = 0, zone = 0;

	if (!digits_take(&text, NULL, 4, 1970, 2200, &date.tm_year) ||
	    !digits_take(&text, "-", 2, 1, 12, &date.tm_mon) ||
	    !digits_take(&text, "-", 2, 1, 31, &day))
		return -EINVAL;
	if (digits_take(&text, "Tt ", 2, 0, 23, &hour)) {
		if (!digits_take(&text, ":", 2, 0, 59, &minute))
			return -EINVAL;
		if (digits_take(&text, ":", 2, 0, 60, &second))
			fraction = fraction_take(&text);
	}
	date.tm_year -= 1900;
	date.tm_mon--;
	date.tm_mday = day;
	midnight = timegm(&date);
	if (!zone_parse(text, &zone) || date.tm_mday != day)
		return -EINVAL;
	*ns = (midnight - zone + second) * NS_PER_SEC + hour * HOUR + minute * MINUTE + fraction;
	return 0;
}

void time_format(char out[TIME_TEXT_SIZE], int64_t ns)
{
	/* Records come in time order, so the second is mostly the last one's. */
	static __thread char last_text[TIME_TEXT_SIZE];
	static __thread time_t last_second = -1;
	time_t second = MAX(ns, 0) / NS_PER_SEC;
	uint32_t fraction = MAX(ns, 0) % NS_PER_SEC;

	if (second != last_second) {
		struct tm parts;

		strftime(last_text, sizeof(last_text), "%Y-%m-%dT%H:%M:%S.000000000Z",
			 gmtime_r(&second, &parts));
		last_second = second;
	}
	memcpy(out, last_text, TIME_TEXT_SIZE);
	for (char *digit = out + TIME_TEXT_SIZE - 3; fraction; fraction /= 10)
		*digit-- = (char)('0' + fraction % 10);
}
