/*
 * One pass over the words of argv, in which a NUL parts words as a space does, so that a command
 * is read alike on its own and inside "sh -c". A word may be a token by its shape, or a name that
 * announces a value. How far that value reaches is decided in one place, value_at().
 */
#include "common/record/secrets/scan.h"

#include <strings.h>

#define SHORTEST_CREDENTIAL 8
#define MAX_LABEL 64
#define MAX_QUOTED 4096
#define MAX_LOOKAHEAD 512

struct scan {
	const char *start, *end;
	const char *arg; /* where this argument begins */
	const char *refused; /* no value that starts before this can be taken */
	unsigned int programs; /* named so far in this command */
	bool in_single, in_double; /* after an odd number of each quote in this argument */
	bool in_nested; /* and of single quotes that are written inside single quotes */
	bool in_url;
	struct buf *spans;
};

static const char *found(struct scan *scan, const char *start, const char *end)
{
	buf_add(scan->spans, &(struct span){ start, end }, sizeof(struct span));
	return end;
}

/* The length of a single quote as it is written inside single quotes, if one is at this place. */
static size_t nested_quote_length(const char *at)
{
	if (skip_prefix(at, "'\"'\"'"))
		return 5;
	return skip_prefix(at, "'\\''") ? 4 : 0;
}

/* A string in single quotes, in a command that an agent's wrapper has quoted once more. */
static struct span nested_value(const char *quote)
{
	struct span value = { quote + nested_quote_length(quote), NULL };

	value.end = memchr(value.start, '\'', strnlen(value.start, MAX_QUOTED));
	if (!value.end || nested_quote_length(value.end) != nested_quote_length(quote))
		value.end = value.start;
	return value;
}

/* The inside of a string that opens at quote, or of one whose quotes have backslashes. */
static struct span quoted_value(const struct scan *scan, const char *quote)
{
	bool escaped = *quote == '\\';
	char mark = quote[escaped];
	struct span value = { quote + escaped + 1, quote + escaped + 1 };
	const char *at = value.start;

	if (!escaped && (mark == '"' ? scan->in_double : scan->in_single))
		return value;
	for (; *at && *at != mark && at - value.start < MAX_QUOTED; at++)
		at += !escaped && mark == '"' && at[0] == '\\' && at[1];
	if (*at == mark)
		value.end = at - (escaped && at > value.start && at[-1] == '\\');
	return value;
}

static struct span bare_value(const char *at)
{
	struct span value = { at, at };

	while (*value.end && !among(*value.end, SPACES OPERATORS QUOTES) &&
	       !(value.end[0] == '\\' && among(value.end[1], QUOTES)))
		value.end++;
	/* What ends in a dollar sign goes on as a substitution. */
	if (value.end > at && value.end[-1] == '$' && *value.end == '(')
		value.end--;
	return value;
}

/*
 * Where the value that starts here ends; at its start if there is none. to_end says that it is the
 * rest of its argument, whatever is in it, unless a shell may get to read it.
 */
static struct span value_at(struct scan *scan, const char *at, bool to_end)
{
	struct span value = { at, at };

	if (at < scan->refused)
		return value;
	if (to_end && !(scan->programs & SHELL)) {
		value.end = at + strlen(at);
		if (span_is_only_a_value(value))
			return value;
	}
	bool quoted = among(at[*at == '\\'], QUOTES);

	if (scan->in_single && !scan->in_nested && nested_quote_length(at))
		value = nested_value(at);
	else
		value = quoted ? quoted_value(scan, at) : bare_value(at);
	if (span_is_only_a_value(value))
		return value;
	/* Looking at it again from each word within it would take quadratic time. */
	if (!quoted)
		scan->refused = value.end;
	return (struct span){ at, at };
}

static void note_quote(struct scan *scan, const char *at)
{
	/* An apostrophe between letters is prose. */
	if (*at == '\'' &&
	    !(at > scan->start && is_alnum(at[-1]) && is_alnum(at[1]) && scan->in_double))
		scan->in_single = !scan->in_single;
	scan->in_double ^= *at == '"';
}

/* The scan goes on inside the value, so it must know of the quote that opened it at this place. */
static void note_opening(struct scan *scan, const char *at, struct span value)
{
	if (value.start == at + 1)
		note_quote(scan, at);
	else if (value.start > at && value.start == at + nested_quote_length(at))
		scan->in_nested = true;
}

/* These return where the scan goes on, or NULL if they found nothing. */
static const char *take(struct scan *scan, const char *at, struct span value)
{
	if (value.start == value.end)
		return NULL;
	note_opening(scan, at, value);
	return found(scan, value.start, value.end);
}

static const char *take_value(struct scan *scan, const char *at, bool to_end)
{
	return take(scan, at, value_at(scan, at, to_end));
}

/* The word after an option, unless that is another option. NULL if there is none. */
static const char *operand_after(const struct scan *scan, const char *at)
{
	if (*at == '\0')
		at++;
	else if (among(*at, " \t"))
		at += strspn(at, " \t");
	else
		return NULL;
	return at < scan->end && *at && *at != '-' ? at : NULL;
}

static void enter_argument(struct scan *scan, const char *arg)
{
	scan->arg = arg;
	scan->in_single = scan->in_double = scan->in_nested = scan->in_url = false;
}

static const char *take_operand(struct scan *scan, const char *after)
{
	const char *at = operand_after(scan, after);
	bool whole = at && !at[-1];

	/* argv[0] is the caller's to choose, and names no option. */
	if (!at || (whole && scan->arg == scan->start))
		return NULL;
	if (whole)
		enter_argument(scan, at);
	/* Of an argument with several words, the first alone is never the value. */
	struct span value = value_at(scan, at, whole);

	return whole && *value.end && strpbrk(at, SPACES) ? NULL : take(scan, at, value);
}

/* "user:password": the user stays. */
static const char *take_login(struct scan *scan, const char *at, bool to_end)
{
	struct span value = at ? value_at(scan, at, to_end) : (struct span){ 0 };
	const char *colon = at ? memchr(value.start, ':', value.end - value.start) : NULL;

	if (!colon)
		return NULL;
	note_opening(scan, at, value);
	if (to_end && !at[-1])
		enter_argument(scan, at);
	/* With no password, the user is the key. */
	return colon + 1 == value.end ? found(scan, value.start, colon) :
					found(scan, colon + 1, value.end);
}

/* "a=b; c=d" */
static const char *take_cookies(struct scan *scan, const char *at)
{
	const char *end = NULL;

	for (const char *equals; *(equals = skip_word(at, ".")) == '='; at = end + 2) {
		const char *next = take_value(scan, equals + 1, false);

		end = next ? next : end;
		if (!next || !skip_prefix(end, "; "))
			break;
	}
	return end;
}

/* In "fix token: expiry check", what follows the colon is the rest of a sentence. */
static bool is_prose(const struct scan *scan, struct span name, const char *at)
{
	const char *end = at + strspn(at, "abcdefghijklmnopqrstuvwxyz");
	bool follows_word =
		name.start - scan->arg > 1 && name.start[-1] == ' ' && is_alnum(name.start[-2]);

	if (end == at || (*end && !among(*end, SPACES QUOTES)))
		return false;
	/* A password may well be one plain word, but a token is not. */
	return (*end == ' ' && is_alnum(end[1])) || (follows_word && !span_has(name, "ass"));
}

/* A header, or a member of JSON or YAML; but not HOST:PORT, nor a git refspec. */
static const char *take_after_colon(struct scan *scan, struct span name, const char *at)
{
	bool header = name.end - name.start > 10 &&
		      (span_has(name, "-") || span_has(name, "uthorization"));
	bool quoted = among(at[*at == '\\'], QUOTES) || (*at == ' ' && among(at[1], QUOTES));

	if (name.end - name.start >= 6 && strncasecmp(name.end - 6, "cookie", 6) == 0)
		return take_cookies(scan, at + strspn(at, " "));
	/* "pass:" is OpenSSL's; "PASS: " is what tests print. */
	if (!header && !quoted &&
	    !(*at == ' ' ? secret_name_is_plain(name) : word_is(name, "pass")))
		return NULL;
	at += strspn(at, " ");
	if (!header && at == secret_skip_scheme(at) && is_prose(scan, name, at))
		return NULL;
	at = secret_skip_scheme(at);
	return *at == '-' ? NULL : take_value(scan, at, false);
}

/* What follows a name in quotes, or one that spaces part from its equals sign: only a string. */
static const char *take_member(struct scan *scan, struct span name)
{
	const char *quote = name.end + (*name.end == '\\');
	const char *at = quote + among(*quote, QUOTES);

	at += *at == ']';
	at += strspn(at, " ");
	if (!among(*at, ":=") || at[1] == '=')
		return NULL;
	at += 1 + strspn(at + 1, " ");
	if (!among(at[*at == '\\'], QUOTES))
		return NULL;

	struct scan after = *scan;

	if (quote == name.end)
		note_quote(&after, quote);
	const char *end = take_value(&after, at, false);

	if (end)
		*scan = after;
	return end;
}

static const char *take_named(struct scan *scan, struct span name)
{
	bool option = *name.start == '-';
	bool opens_argument = name.start == scan->arg;

	if (name.start > scan->start && name.start[-1] == '/')
		return NULL;
	/* A build's "--secret id=NAME,src=FILE" says where a secret is, and not what. */
	if (word_is(name, "--secret") && name.end + 1 < scan->end &&
	    (skip_prefix(name.end + 1, "id=") || skip_prefix(name.end + 1, "type=") ||
	     skip_prefix(name.end + 1, "src=")))
		return NULL;
	if (*name.end == '=' && name.end[1] != '=')
		return take_value(scan, secret_skip_scheme(name.end + 1),
				  opens_argument && (option || (scan->programs & ASSIGNS)));
	if (*name.end == ':')
		return take_after_colon(scan, name, name.end + 1);
	if (option || ((scan->programs & SETS) && operand_after(scan, name.end)))
		return take_operand(scan, name.end);
	return take_member(scan, name);
}

/* Options that mean a password only to certain programs. */
static const char *take_option(struct scan *scan, struct span word)
{
	bool opens_argument = word.start == scan->arg;
	bool is_short = word.end - word.start == 2;
	const char *operand = operand_after(scan, word.end);

	if (scan->programs & STORES) {
		const char *equals = *word.end == '=' ? word.end : NULL;

		if (word_is(word, "--from-literal") && (equals || operand)) {
			const char *name_end = skip_word(equals ? equals + 1 : operand, ".");

			return *name_end == '=' ? take_value(scan, name_end + 1, false) : NULL;
		}
		if (word_is(word, "--body") || word_is(word, "-b") || word_is(word, "--value"))
			return equals ? take_value(scan, equals + 1, opens_argument) :
					take_operand(scan, word.end);
	}
	if (scan->programs & CURL) {
		if (word_is(word, "--user") || word_is(word, "--proxy-user") ||
		    (word.start[1] != '-' && word.end - word.start < 8 &&
		     among(word.end[-1], "uU") && operand))
			return *word.end == '=' ? take_login(scan, word.end + 1, opens_argument) :
						  take_login(scan, operand, !*word.end);
		if (word.start[1] == 'u')
			return take_login(scan, word.start + 2, opens_argument);
	}
	if (word.start[1] != ((scan->programs & DASH_A) ? 'a' : 'p') ||
	    !(scan->programs & (MYSQL | DASH_P | DASH_A)))
		return NULL;

	const char *end = take_value(scan, word.start + 2, opens_argument);

	if (!end && is_short && !(scan->programs & MYSQL))
		end = take_operand(scan, word.end);
	/* Later ones belong to the command that it runs: sshpass -p X ssh -p 22. */
	if (end)
		scan->programs &= ~(DASH_P | DASH_A);
	return end;
}

/*
 * Where a URL's login and host end. People put "#", "?" and "/" in passwords without encoding them.
 * A web client takes those for the end of the host, so there they count as part of a password only
 * if the URL would otherwise have no valid port.
 */
static const char *authority_end(struct span scheme, const char *at)
{
	bool is_web = !strncasecmp(scheme.start, "http", 4) || word_is(scheme, "ftp");
	const char *end = at + strcspn(at, is_web ? "/?#\\`" SPACES QUOTES : "/\\`" SPACES QUOTES);
	const char *colon = memchr(at, ':', end - at), *sign = end;

	if (!colon || *at == '[' || memchr(at, '@', end - at) ||
	    among(colon[1 + strspn(colon + 1, "0123456789")], "/?#${"))
		return end;
	while (*sign && !among(*sign, "@\\`" SPACES QUOTES) && sign - end < MAX_LABEL)
		sign++;
	return *sign == '@' ? sign + 1 : end;
}

/* at follows "://". The host is passed over, so that nothing can take it for a value. */
static const char *take_url(struct scan *scan, struct span scheme, const char *at)
{
	const char *end = authority_end(scheme, at);
	const char *host = memrchr(at, '@', end - at);
	const char *secret = secret_url_path(at);

	scan->in_url = true;
	if (secret && is_word_char(*secret))
		return found(scan, secret, skip_word(secret, "/:"));
	if (!host)
		return at + strcspn(at, "/?#\\" SPACES QUOTES OPERATORS);

	const char *colon = memchr(at, ':', host - at);
	struct span login = { at, host };
	struct span user = { at, colon ? colon : host };
	struct span password = { colon ? colon + 1 : host, host };

	if (span_has_any(login, "|<>") || span_has(login, "$("))
		return at;
	if (user.end - user.start >= SHORTEST_TOKEN && span_looks_random(user) &&
	    !span_has_any(user, ".$"))
		found(scan, user.start, user.end);
	if (password.start < host && !span_is_variable(password) && !span_has(password, "${") &&
	    !span_has(password, "$IFS"))
		found(scan, password.start, host);
	return host + strcspn(host, "/?#\\" SPACES QUOTES OPERATORS);
}

/* The lines of base64 in a PEM private key, whose breaks may be written "\n" or as spaces. */
static const char *take_private_key(struct scan *scan, const char *begin)
{
	static const char tail[] = "PRIVATE KEY-----";
	const char *label_end = begin + strspn(begin, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 -");
	const char *start = memmem(begin, MIN(label_end - begin, 64), tail, sizeof(tail) - 1);
	const char *end = NULL;

	if (!start)
		return NULL;
	start += sizeof(tail) - 1;
	for (const char *at = start;;) {
		while (among(*at, SPACES) || (*at == '\\' && among(at[1], "nr")))
			at += *at == '\\' ? 2 : 1;
		const char *line = at;

		while (is_alnum(*at) || among(*at, "+/="))
			at++;
		if (at - line < SHORTEST_KEY &&
		    (at == line || !skip_prefix(at + strspn(at, SPACES "\\nr"), "-----END")))
			break;
		end = at;
	}
	return end ? found(scan, start, end) : NULL;
}

/* A token may follow an option's letter, "\n", "%20" or a label, all within one word. */
static const char *take_token(struct scan *scan, struct span word)
{
	char before = word.start > scan->start ? word.start[-1] : '\0';
	ptrdiff_t skipped = before == '%' || *word.start == '-' ? 2 : before == '\\';
	const char *end = NULL;

	if (word.end - word.start < SHORTEST_TOKEN && *word.end != '.')
		return NULL;
	for (const char *at = word.start; at < word.end && at - word.start < MAX_LABEL; at++) {
		if (at == word.start || at - word.start == skipped || !is_alnum(at[-1]))
			end = secret_token_end((struct span){ at, word.end });
		if (end)
			return found(scan, at, end);
	}
	return NULL;
}

static const char *take_bearer(struct scan *scan, struct span word)
{
	struct span value = value_at(scan, word.end + 1, false);

	if (value.end - value.start < SHORTEST_CREDENTIAL || !span_looks_random(value))
		return NULL;
	return take(scan, word.end + 1, value);
}

/* PASSWORD 'X' and IDENTIFIED BY 'X', in SQL. */
static const char *take_sql_password(struct scan *scan, struct span word)
{
	size_t len = word.end - word.start;
	const char *at = word.end + strspn(word.end, " (");
	bool announces = (scan->programs & SQL_ACCOUNT && len == 8 &&
			  !strncasecmp(word.start, "password", len)) ||
			 (scan->programs & SQL_IDENTIFIED && len == 2 &&
			  !strncasecmp(word.start, "by", len));

	return announces && at > word.end && among(at[*at == '\\'], QUOTES) ?
		       take_value(scan, at, false) :
		       NULL;
}

/* The last word of "echo X | chpasswd", where the command after the pipe reads a secret. */
static const char *take_piped(struct scan *scan, const char *after)
{
	const char *limit = after + strnlen(after, MAX_LOOKAHEAD);
	const char *pipe = memchr(after, '|', limit - after);
	struct span reader = { pipe, pipe };

	if (!pipe || pipe[1] == '|')
		return NULL;
	for (reader.end++; reader.end < limit && !among(*reader.end, ";&|\n");)
		reader.end++;
	if (!secret_reader(reader))
		return NULL;
	/* Options and a format may come first. */
	for (const char *at = after + strspn(after, " "); at < pipe; at += strspn(at, " ")) {
		struct span value = value_at(scan, at, false);
		const char *next = value.end + strspn(value.end, QUOTES "\\");

		if (value.start == value.end)
			return NULL;
		if (next + strspn(next, " ") == pipe)
			return span_has(reader, "chpasswd") ? take_login(scan, at, false) :
							      take(scan, at, value);
		at = next;
	}
	return NULL;
}

static const char *take_word(struct scan *scan, struct span word)
{
	const char *end = take_token(scan, word);
	char next = *word.end;

	if (end || next == '/' || next == '.')
		return end;
	if (next == ':' && skip_prefix(word.end, "://"))
		return take_url(scan, word, word.end + 3);
	if (next == ' ' && word_is(word, "-----BEGIN"))
		return take_private_key(scan, word.end);
	if (next == ' ' && word_is(word, "Bearer"))
		return take_bearer(scan, word);
	if (*word.start == '-' && scan->programs)
		end = take_option(scan, word);
	else if (next == ' ' && (word_is(word, "echo") || word_is(word, "printf")))
		end = take_piped(scan, word.end);
	else if (scan->programs & (SQL_ACCOUNT | SQL_IDENTIFIED))
		end = take_sql_password(scan, word);
	if (!end && secret_name(word, scan->in_url))
		end = take_named(scan, word);
	/* The tail of "deploy.sh" is no shell. */
	if (!end && (next == '\0' || next == ' ') &&
	    (word.start == scan->start || word.start[-1] != '.'))
		scan->programs |= secret_program(word);
	return end;
}

static const char *skip_other(struct scan *scan, const char *at)
{
	if (scan->in_single && nested_quote_length(at)) {
		scan->in_nested = !scan->in_nested;
		return at + nested_quote_length(at);
	}
	switch (*at) {
	case '\0':
		enter_argument(scan, at + 1);
		break;
	case '\\':
		return at + 1 + among(at[1], QUOTES);
	case '\n':
		scan->programs &= SHELL | SQL_ACCOUNT | SQL_IDENTIFIED;
		scan->in_url = false;
		break;
	case ';':
	case '|':
		scan->programs &= SHELL;
		scan->in_url = false;
		break;
	case '&':
		scan->programs &= at[1] == '&' ? SHELL : ~0U;
		break;
	case ' ':
		scan->in_url = false;
		break;
	default:
		note_quote(scan, at);
	}
	return at + 1;
}

void secrets_find(struct strlist argv, struct buf *spans)
{
	struct scan scan = {
		.start = argv.data,
		.end = argv.data + argv.len,
		.arg = argv.data,
		.refused = argv.data,
		.spans = spans,
	};

	for (const char *at = scan.start; at < scan.end;) {
		struct span word = { at, at };

		while (is_word_char(*word.end))
			word.end++;
		if (word.end == at) {
			at = skip_other(&scan, at);
			continue;
		}
		at = take_word(&scan, word);
		at = at ? at : word.end;
	}
}
