#include "common/record/stake.h"

#include "common/base/text.h"
#include "common/record/command_list.h"

#define PLACES_MAX 8
#define NAME_BYTES_MAX 256

struct named_place {
	char *kind;
	struct buf names; /* a strlist */
};

struct named_places {
	struct named_place *kinds;
	size_t kind_count, name_count;
};

static void place_add(struct named_places *places, const char *kind, const char *text, size_t len)
{
	struct named_place *place = NULL;

	if (!len || len > NAME_BYTES_MAX)
		return;
	AUTO(free) char *name = xstrndup(text, len);

	for (size_t i = 0; i < places->kind_count; i++)
		if (streq(places->kinds[i].kind, kind))
			place = &places->kinds[i];
	if ((place && strlist_has(strlist_of(&place->names), name)) ||
	    places->name_count++ > PLACES_MAX)
		return;
	if (!place) {
		place = ARRAY_PUSH(places->kinds, places->kind_count);
		*place = (struct named_place){ .kind = xstrdup(kind) };
	}
	strlist_add(&place->names, places->name_count > PLACES_MAX ? "and more" : name);
}

/* An address such as postgres://user@db-1/shop names a host, and perhaps a database on it. */
static void place_add_value(struct named_places *places, const char *kind, const char *value)
{
	const char *scheme_end = strstr(value, "://");

	if (!scheme_end) {
		place_add(places, kind, value, strlen(value));
		return;
	}
	const char *host = scheme_end + strlen("://"), *path = host + strcspn(host, "/?#");
	const char *user_end = memrchr(host, '@', path - host);

	if (user_end)
		host = user_end + 1;
	place_add(places, "host", host, path - host);
	if (streq(kind, "database") && *path == '/')
		place_add(places, kind, path + 1, strcspn(path + 1, "?#"));
}

void stake_find_places(const struct command_list *list, struct buf *out)
{
	struct named_places places = { 0 };

	for (size_t i = 0; i < list->count; i++) {
		const struct command *command = list->commands[i];

		if (!command->usage.effects.len)
			continue;
		if (command->remote)
			place_add_value(&places, "on", command->remote);
		STRLIST_EACH(pair, command->usage.places) {
			AUTO(free) char *kind = xstrndup(pair, strcspn(pair, "="));

			place_add_value(&places, kind, pair + strlen(kind) + 1);
		}
	}
	for (size_t i = 0; i < places.kind_count; i++) {
		struct named_place *place = &places.kinds[i];
		const char *separator = "=";

		buf_add_str(out, place->kind);
		STRLIST_EACH(name, strlist_of(&place->names)) {
			buf_printf(out, "%s%s", separator, name);
			separator = ", ";
		}
		buf_add_char(out, '\0');
		free(place->kind);
		buf_free(&place->names);
	}
	free(places.kinds);
}

static void files_describe(struct buf *out, const struct event *event)
{
	long long files = event->stake.files.value, saved = event->stake.saved.value;
	bool partial = event->stake.partial == FLAG_TRUE;

	if (partial && !files) {
		buf_add_str(out, "files that could not be counted");
		return;
	}
	buf_printf(out, "%s%lld file%s", partial ? "at least " : "", files, files == 1 ? "" : "s");
	if (saved)
		buf_printf(out, ", of which a snapshot takes %lld first", saved);
	else if (files)
		buf_add_str(out, ", in no snapshot");
}

void stake_describe(struct buf *out, const struct event *event)
{
	struct strlist real = event->links.real;
	size_t start = out->len;

	if (event->stake.files.set)
		files_describe(out, event);
	STRLIST_EACH(given, event->links.given) {
		const char *target = words_shift(&real);

		buf_printf(out, "%s%s leads to %s", out->len > start ? "; " : "", given,
			   target ? target : "?");
	}
	STRLIST_EACH(pair, event->stake.places) {
		int kind = (int)strcspn(pair, "=");

		buf_printf(out, "%s%.*s %s", out->len > start ? "; " : "", kind, pair,
			   pair + kind + (pair[kind] == '='));
	}
}
