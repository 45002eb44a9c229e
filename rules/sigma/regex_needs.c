/*
 * The literals that a regular expression needs. PCRE2 has already accepted the text. This reads
 * its everyday syntax, and on meeting anything else gives up, claiming nothing.
 */
#include <ctype.h>

#include "rules/sigma/needs.h"

#define DIGITS "0123456789"
#define NO_BYTE (-1)

struct reader {
	struct arena *arena;
	enum sigma_field field;
	const char *at;
	bool multiline;
	bool lost;
};

enum repeat {
	REPEAT_ONCE,
	REPEAT_SOME,
	REPEAT_MAYBE
};

static void give_up(struct reader *reader)
{
	reader->lost = true;
	reader->at = "";
}

static struct needs read_alternatives(struct reader *reader);

static struct needs read_group(struct reader *reader)
{
	const char *at = reader->at;
	bool required = true;

	if (*at == '?') {
		size_t flags = strspn(++at, "ims-");
		size_t look = *at == '<';

		if (at[flags] == ':' || at[flags] == ')') {
			reader->multiline |= memchr(at, 'm', flags) != NULL;
			at += flags + (at[flags] == ':');
		} else if (at[look] == '=' || at[look] == '!') {
			required = at[look] == '=';
			at += look + 1;
		} else if (*at == '>') {
			at++;
		} else {
			give_up(reader);
			return (struct needs){ 0 };
		}
	}
	reader->at = at;

	struct needs needs = read_alternatives(reader);

	if (*reader->at == ')')
		reader->at++;
	else
		give_up(reader);
	return required ? needs : (struct needs){ 0 };
}

static void skip_class(struct reader *reader)
{
	const char *at = reader->at + (*reader->at == '^');

	for (at += *at == ']'; *at != ']'; at++) {
		bool escape = *at == '\\';

		if (!*at || (*at == '[' && strchr(":.=", at[1])) ||
		    (escape && strchr("QEc", at[1]))) {
			give_up(reader);
			return;
		}
		at += escape;
	}
	reader->at = at + 1;
}

static int read_escape(struct reader *reader)
{
	uint8_t byte = (uint8_t)*reader->at;

	if (!byte || (isalnum(byte) && !strchr("AbBdDhHnrsStwWzZ", byte))) {
		give_up(reader);
		return NO_BYTE;
	}
	reader->at++;
	return isalnum(byte) ? NO_BYTE : byte;
}

/* Returns the one byte that the atom stands for, or NO_BYTE; a group's needs go to inner. */
static int read_atom(struct reader *reader, struct needs *inner)
{
	uint8_t byte = (uint8_t)*reader->at++;

	if (byte == '\\')
		return read_escape(reader);
	if (byte == '^')
		return reader->multiline ? NO_BYTE : '\0';
	if (byte == '(')
		*inner = read_group(reader);
	else if (byte == '[')
		skip_class(reader);
	else if (strchr("*+?{", byte))
		give_up(reader);
	else if (byte != '.' && byte != '$')
		return byte;
	return NO_BYTE;
}

static enum repeat read_repeat(struct reader *reader)
{
	const char *at = reader->at;
	enum repeat repeat = *at == '+' ? REPEAT_SOME : REPEAT_MAYBE;

	if (!*at || !strchr("*+?{", *at))
		return REPEAT_ONCE;
	if (*at == '{') {
		size_t digits = strspn(++at, DIGITS);

		repeat = strspn(at, "0") == digits ? REPEAT_MAYBE : REPEAT_SOME;
		at += digits + (at[digits] == ',');
		at += strspn(at, DIGITS);
		if (!digits || *at != '}') {
			give_up(reader);
			return REPEAT_MAYBE;
		}
	}
	at++;
	reader->at = at + (*at == '?' || *at == '+');
	return repeat;
}

static struct needs read_sequence(struct reader *reader)
{
	AUTO(buf_free) struct buf run = { 0 };
	struct needs needs = { 0 };

	while (*reader->at && *reader->at != '|' && *reader->at != ')') {
		struct needs inner = { 0 };
		int byte = read_atom(reader, &inner);
		enum repeat repeat = read_repeat(reader);

		/* "^" takes no room: after other text it would not stand where its NUL does. */
		if (byte == '\0' && run.len)
			byte = NO_BYTE;
		if (repeat != REPEAT_MAYBE) {
			needs_add(&needs, &inner);
			if (byte != NO_BYTE)
				buf_add_char(&run, (char)byte);
		}
		if (byte == NO_BYTE || repeat != REPEAT_ONCE) {
			needs_add_literal(reader->arena, &needs, reader->field, &run);
			buf_truncate(&run, 0);
		}
	}
	needs_add_literal(reader->arena, &needs, reader->field, &run);
	return needs;
}

static struct needs read_alternatives(struct reader *reader)
{
	AUTO(free) struct needs *choices = NULL;
	size_t count = 0;

	for (;; reader->at++) {
		struct needs choice = read_sequence(reader);

		*ARRAY_PUSH(choices, count) = choice;
		if (*reader->at != '|')
			return needs_any(reader->arena, choices, count);
	}
}

struct needs needs_of_regex(struct arena *arena, const struct expr *leaf)
{
	struct reader reader = { arena, leaf->field.id, regex_text(leaf->regex),
				 .multiline = regex_is_multiline(leaf->regex) };
	struct needs needs = read_alternatives(&reader);

	return reader.lost || *reader.at ? (struct needs){ 0 } : needs;
}
