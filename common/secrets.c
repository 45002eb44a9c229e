/*
 * One pass over the words of argv, in which a NUL parts words as a space does, so that a command
 * is read alike on its own and inside "sh -c". A word may be a token by its shape, or a name that
 * announces a value. How far that value reaches is decided in one place, value_at().
 */
#include "common/secrets.h"

#include <ctype.h>
#include <strings.h>

#define SHORTEST_TOKEN 20
#define SHORTEST_CREDENTIAL 8
#define SHORTEST_KEY 32
#define MAX_LABEL 64
#define MAX_QUOTED 4096
#define SPACES " \t\r\n"
#define OPERATORS ";&|<>()`"
#define QUOTES "\"'"

/* A word and its length, so that most comparisons end before they begin. */
struct word {
	const char *text;
	size_t len;
};

#define WORD(text)                       \
	{                                \
		(text), sizeof(text) - 1 \
	}

static const struct word token_prefixes[] = {
	WORD("ghp_"),	 WORD("gho_"),	   WORD("ghu_"),     WORD("ghs_"),
	WORD("ghr_"),	 WORD("glpat-"),   WORD("glrt-"),    WORD("github_pat_"),
	WORD("sk-"),	 WORD("sk_live_"), WORD("sk_test_"), WORD("rk_live_"),
	WORD("whsec_"),	 WORD("xoxb-"),	   WORD("xoxp-"),    WORD("xoxa-"),
	WORD("xoxr-"),	 WORD("xoxs-"),	   WORD("xapp-"),    WORD("AKIA"),
	WORD("ASIA"),	 WORD("AIza"),	   WORD("pypi-AgE"), WORD("dckr_pat_"),
	WORD("dop_v1_"), WORD("gsk_"),	   WORD("tskey-"),   WORD("shpat_"),
	{ 0 },
};

/* These also begin ordinary names, so only letters and digits may follow. */
static const struct word plain_token_prefixes[] = {
	WORD("npm_"), WORD("hf_"), WORD("xai-"), { 0 }
};
static const struct word dotted_token_prefixes[] = {
	WORD("eyJ"), WORD("ya29."), WORD("SG."), WORD("hvs."), { 0 },
};

/* The ends of names, in any case; then those that must be a whole part of the name. */
static const struct word secret_endings[] = {
	WORD("password"),    WORD("passwd"),	    WORD("passphrase"),	 WORD("secret"),
	WORD("token"),	     WORD("apikey"),	    WORD("api_key"),	 WORD("api-key"),
	WORD("accesskey"),   WORD("access_key"),    WORD("access-key"),	 WORD("secretkey"),
	WORD("secret_key"),  WORD("secret-key"),    WORD("privatekey"),	 WORD("private_key"),
	WORD("private-key"), WORD("accountkey"),    WORD("account-key"), WORD("authorization"),
	WORD("credential"),  WORD("credentials"),   WORD("storepass"),	 WORD("keypass"),
	WORD("sshpass"),     WORD("secret-string"), WORD("bearer"),	 { 0 },
};
static const struct word secret_parts[] = {
	WORD("pass"), WORD("pwd"), WORD("auth"), WORD("cookie"), { 0 },
};
static const struct word query_names[] = {
	WORD("key"), WORD("sig"), WORD("signature"), WORD("code"), WORD("jwt"), { 0 },
};
static const struct word schemes[] = {
	WORD("Bearer"), WORD("Basic"),	WORD("Token"), WORD("Negotiate"), WORD("NTLM"),
	WORD("ApiKey"), WORD("Splunk"), WORD("Bot"),   WORD("OAuth"),	  { 0 },
};
/* Hosts whose URLs are themselves the secret. */
static const struct word secret_urls[] = {
	WORD("hooks.slack.com/services/"),
	WORD("discord.com/api/webhooks/"),
	WORD("api.telegram.org/bot"),
	{ 0 },
};

enum program {
	SHELL = 1 << 0, /* may run any later argument as shell text */
	ASSIGNS = 1 << 1, /* takes NAME=VALUE arguments */
	CURL = 1 << 2,
	MYSQL = 1 << 3,
	DASH_P = 1 << 4,
	DASH_A = 1 << 5,
	SETS = 1 << 6, /* "set NAME VALUE" */
};

static const struct {
	struct word name;
	enum program is;
} programs[] = {
	{ WORD("sh"), SHELL },	       { WORD("bash"), SHELL },	    { WORD("dash"), SHELL },
	{ WORD("zsh"), SHELL },	       { WORD("ksh"), SHELL },	    { WORD("ash"), SHELL },
	{ WORD("fish"), SHELL },       { WORD("ssh"), SHELL },	    { WORD("su"), SHELL },
	{ WORD("watch"), SHELL },      { WORD("env"), ASSIGNS },    { WORD("sudo"), ASSIGNS },
	{ WORD("make"), ASSIGNS },     { WORD("docker"), ASSIGNS }, { WORD("podman"), ASSIGNS },
	{ WORD("curl"), CURL },	       { WORD("mysql"), MYSQL },    { WORD("mysqldump"), MYSQL },
	{ WORD("mysqladmin"), MYSQL }, { WORD("mariadb"), MYSQL },  { WORD("sshpass"), DASH_P },
	{ WORD("login"), DASH_P },     { WORD("mongosh"), DASH_P }, { WORD("twine"), DASH_P },
	{ WORD("redis-cli"), DASH_A }, { WORD("set"), SETS },
};

struct scan {
	const char *start, *end;
	const char *arg; /* where this argument begins */
	const char *refused; /* no value that starts before this can be taken */
	unsigned int programs; /* named so far in this command */
	bool in_single, in_double; /* after an odd number of each quote in this argument */
	bool in_url;
	struct buf *spans;
};

static bool among(char c, const char *set)
{
	return c && strchr(set, c);
}

/* Not isalnum(), which a locale could widen. */
static inline bool is_alnum(char c)
{
	return (unsigned int)((c | 0x20) - 'a') < 26 || (unsigned int)(c - '0') < 10;
}

static inline bool is_word_char(char c)
{
	return is_alnum(c) || c == '_' || c == '-';
}

static const char *skip_word(const char *at, const char *also)
{
	while (is_word_char(*at) || among(*at, also))
		at++;
	return at;
}

static const struct word *prefix_among(const char *at, const struct word *words)
{
	for (; words->text; words++)
		if (*at == *words->text && strncmp(at, words->text, words->len) == 0)
			return words;
	return NULL;
}

/* With whole_part, the ending must follow a separator or be all of the word. */
static bool ends_among(struct span word, const struct word *words, bool whole_part)
{
	size_t len = word.end - word.start;

	for (; words->text; words++) {
		if (len < words->len || (word.end[-1] | 0x20) != words->text[words->len - 1])
			continue;
		const char *ending = word.end - words->len;

		if (strncasecmp(ending, words->text, words->len) == 0 &&
		    (!whole_part || ending == word.start || !is_alnum(ending[-1])))
			return true;
	}
	return false;
}

static bool word_is(struct span word, const char *text)
{
	return (size_t)(word.end - word.start) == strlen(text) &&
	       memcmp(word.start, text, strlen(text)) == 0;
}

static bool span_has(struct span span, const char *text)
{
	return memmem(span.start, span.end - span.start, text, strlen(text)) != NULL;
}

static bool span_has_any(struct span span, const char *set)
{
	for (const char *at = span.start; at < span.end; at++)
		if (among(*at, set))
			return true;
	return false;
}

/* Digits, or capitals among small letters: what a word of prose or a plain name lacks. */
static bool looks_random(struct span span)
{
	bool upper = false;
	bool lower = false;

	for (const char *at = span.start; at < span.end; at++) {
		if (isdigit((unsigned char)*at))
			return true;
		upper |= at > span.start && isupper((unsigned char)*at);
		lower |= islower((unsigned char)*at) != 0;
	}
	return upper && lower;
}

static const char *found(struct scan *scan, const char *start, const char *end)
{
	buf_add(scan->spans, &(struct span){ start, end }, sizeof(struct span));
	return end;
}

/* Keys in base64 may begin with a slash too. */
static bool looks_like_path(struct span value)
{
	if (*value.start == '/')
		return value.end - value.start < SHORTEST_KEY || span_has_any(value, "._- ") ||
		       !span_has_any(value, "0123456789") ||
		       !span_has_any(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
	return skip_prefix(value.start, "./") || skip_prefix(value.start, "../") ||
	       skip_prefix(value.start, "~/") || skip_prefix(value.start, "@/") ||
	       span_has(value, "/../") || span_has(value, "/.ssh") || span_has(value, "://");
}

static bool is_variable(struct span value)
{
	const char *at = value.start + 1;

	while (at < value.end && (isupper((unsigned char)*at) || among(*at, "_{}0123456789")))
		at++;
	return *value.start == '$' && at == value.end;
}

/* Several words pass as a passphrase only if none of them is an option, a path or an operator. */
static bool is_only_a_value(struct span value)
{
	if (value.start == value.end || among(*value.start, SPACES) || looks_like_path(value) ||
	    is_variable(value) || span_has(value, "$(") || span_has(value, "${") ||
	    span_has(value, "$IFS") || span_has(value, "`"))
		return false;
	return !span_has_any(value, SPACES) ||
	       !(span_has_any(value, OPERATORS "\t\r\n/$") || span_has(value, " -"));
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
		if (is_only_a_value(value))
			return value;
	}
	bool quoted = among(at[*at == '\\'], QUOTES);

	value = quoted ? quoted_value(scan, at) : bare_value(at);
	if (is_only_a_value(value))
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

/* These return where the scan goes on, or NULL if they found nothing. */
static const char *take(struct scan *scan, const char *at, struct span value)
{
	if (value.start == value.end)
		return NULL;
	if (value.start == at + 1)
		note_quote(scan, at);
	return found(scan, value.start, value.end);
}

static const char *take_value(struct scan *scan, const char *at, bool to_end)
{
	return take(scan, at, value_at(scan, at, to_end));
}

/* "Bearer X": the scheme says nothing, and stays. */
static const char *skip_scheme(const char *at)
{
	for (const struct word *scheme = schemes; scheme->text; scheme++)
		if (strncasecmp(at, scheme->text, scheme->len) == 0 && at[scheme->len] == ' ')
			return at + scheme->len + strspn(at + scheme->len, " ");
	return at;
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
	scan->in_single = scan->in_double = scan->in_url = false;
}

static const char *take_operand(struct scan *scan, const char *after)
{
	const char *at = operand_after(scan, after);
	bool whole = at && !at[-1];

	if (!at)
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
	if (value.start == at + 1)
		note_quote(scan, at);
	if (to_end && !at[-1])
		enter_argument(scan, at);
	/* With no password, the user is the key. */
	return colon + 1 == value.end ? found(scan, value.start, colon) :
					found(scan, colon + 1, value.end);
}

static bool is_secret_name(const struct scan *scan, struct span name)
{
	size_t len = name.end - name.start;

	if (len < 3 || skip_prefix(name.start, "--no-") || skip_prefix(name.start, "--ask-") ||
	    word_is(name, "PWD"))
		return false;
	return ends_among(name, secret_endings, false) || ends_among(name, secret_parts, true) ||
	       (len > 4 && memcmp(name.end - 4, "_KEY", 4) == 0) ||
	       (scan->in_url && ends_among(name, query_names, true));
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

/* A header, or a member of JSON or YAML; but not HOST:PORT, nor a git refspec. */
static const char *take_after_colon(struct scan *scan, struct span name, const char *at)
{
	bool header = name.end - name.start > 10 &&
		      (span_has(name, "-") || span_has(name, "uthorization"));

	if (!header && !word_is(name, "pass") && !among(*at, " \\" QUOTES))
		return NULL;
	at += strspn(at, " ");
	if (name.end - name.start >= 6 && strncasecmp(name.end - 6, "cookie", 6) == 0)
		return take_cookies(scan, at);
	at = skip_scheme(at);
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
	if (*name.end == '=' && name.end[1] != '=')
		return take_value(scan, skip_scheme(name.end + 1),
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

/* at follows "://". The host is passed over, so that nothing can take it for a value. */
static const char *take_url(struct scan *scan, const char *at)
{
	const char *end = at + strcspn(at, "/?#\\`" SPACES QUOTES);
	const char *host = memrchr(at, '@', end - at);
	const struct word *secret = prefix_among(at, secret_urls);

	scan->in_url = true;
	if (secret && is_word_char(at[secret->len]))
		return found(scan, at + secret->len, skip_word(at + secret->len, "/:"));
	if (!host)
		return at + strcspn(at, "/?#\\" SPACES QUOTES OPERATORS);

	const char *colon = memchr(at, ':', host - at);
	struct span login = { at, host };
	struct span user = { at, colon ? colon : host };
	struct span password = { colon ? colon + 1 : host, host };

	if (span_has_any(login, "|<>") || span_has(login, "$("))
		return at;
	if (user.end - user.start >= SHORTEST_TOKEN && looks_random(user) &&
	    !span_has_any(user, ".$"))
		found(scan, user.start, user.end);
	if (password.start < host && !is_variable(password) && !span_has(password, "${") &&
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

/* Where the token that begins the word ends, or NULL. */
static const char *token_end(struct span word)
{
	const struct word *prefix = prefix_among(word.start, dotted_token_prefixes);
	ptrdiff_t len = word.end - word.start;

	if (prefix && *word.end == '.') {
		const char *end = skip_word(word.end, ".");

		return end - word.start >= SHORTEST_KEY ? end : NULL;
	}
	if (len < SHORTEST_TOKEN)
		return NULL;
	prefix = prefix_among(word.start, plain_token_prefixes);
	if (prefix)
		return span_has_any((struct span){ word.start + prefix->len, word.end }, "_-") ?
			       NULL :
			       word.end;
	prefix = prefix_among(word.start, token_prefixes);
	/* "sk-" also begins names of packages. */
	return prefix && (prefix->len > 3 || looks_random(word)) ? word.end : NULL;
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
			end = token_end((struct span){ at, word.end });
		if (end)
			return found(scan, at, end);
	}
	return NULL;
}

static const char *take_bearer(struct scan *scan, struct span word)
{
	struct span value = value_at(scan, word.end + 1, false);

	if (value.end - value.start < SHORTEST_CREDENTIAL || !looks_random(value))
		return NULL;
	return take(scan, word.end + 1, value);
}

static void note_program(struct scan *scan, struct span word)
{
	size_t len = word.end - word.start;

	/* The tail of "deploy.sh" is no shell. */
	if (word.start > scan->start && word.start[-1] == '.')
		return;
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		if (len == programs[i].name.len && *word.start == *programs[i].name.text &&
		    memcmp(word.start, programs[i].name.text, len) == 0)
			scan->programs |= programs[i].is;
}

static const char *take_word(struct scan *scan, struct span word)
{
	const char *end = take_token(scan, word);
	char next = *word.end;

	if (end || next == '/' || next == '.')
		return end;
	if (next == ':' && skip_prefix(word.end, "://"))
		return take_url(scan, word.end + 3);
	if (next == ' ' && word_is(word, "-----BEGIN"))
		return take_private_key(scan, word.end);
	if (next == ' ' && word_is(word, "Bearer"))
		return take_bearer(scan, word);
	if (*word.start == '-' && scan->programs)
		end = take_option(scan, word);
	if (!end && is_secret_name(scan, word))
		end = take_named(scan, word);
	if (!end && (next == '\0' || next == ' '))
		note_program(scan, word);
	return end;
}

static const char *skip_other(struct scan *scan, const char *at)
{
	switch (*at) {
	case '\0':
		enter_argument(scan, at + 1);
		break;
	case '\\':
		return at + 1 + among(at[1], QUOTES);
	case ';':
	case '|':
	case '\n':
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
