#include "common/record/secrets/words.h"

#include <ctype.h>
#include <strings.h>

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
	WORD("ghp_"),
	WORD("gho_"),
	WORD("ghu_"),
	WORD("ghs_"),
	WORD("ghr_"),
	WORD("glpat-"),
	WORD("glrt-"),
	WORD("github_pat_"),
	WORD("sk-"),
	WORD("sk_live_"),
	WORD("sk_test_"),
	WORD("rk_live_"),
	WORD("whsec_"),
	WORD("xoxb-"),
	WORD("xoxp-"),
	WORD("xoxa-"),
	WORD("xoxr-"),
	WORD("xoxs-"),
	WORD("xapp-"),
	WORD("AKIA"),
	WORD("ASIA"),
	WORD("AIza"),
	WORD("pypi-AgE"),
	WORD("dckr_pat_"),
	WORD("dop_v1_"),
	WORD("gsk_"),
	WORD("tskey-"),
	WORD("shpat_"),
	WORD("AGE-SECRET-KEY-1"),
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
/* A part before "token" or "KEY" that makes it a word of language models or of databases. */
static const struct word plain_qualifiers[] = {
	WORD("max"),	WORD("min"),	 WORD("num"),	WORD("n"),	 WORD("per"),
	WORD("eos"),	WORD("bos"),	 WORD("eot"),	WORD("pad"),	 WORD("unk"),
	WORD("sep"),	WORD("cls"),	 WORD("mask"),	WORD("stop"),	 WORD("start"),
	WORD("end"),	WORD("special"), WORD("sort"),	WORD("foreign"), WORD("partition"),
	WORD("range"),	WORD("cache"),	 WORD("index"), WORD("group"),	 WORD("order"),
	WORD("lookup"), WORD("join"),	 WORD("row"),	WORD("shard"),	 WORD("object"),
	WORD("public"), { 0 },
};
static const char *const input_readers[] = {
	"chpasswd",
	"passwd --stdin",
	"htpasswd -i",
	"sudo -S",
	"--password-stdin",
	"--with-token",
	"--token-stdin",
	"env add",
	"secret set",
	"secret put",
	"secret create",
	"secrets create",
	"secrets versions add",
	"cryptsetup ",
	"kinit",
	"vault login",
	"--passphrase-fd",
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

/*
 * Words that say what a command does. They make poor secrets, and an option's value can pose as a
 * secret's name to hide one: git -C --token push.
 */
static const char *const verbs[] = {
	"add",	     "apply",	 "clean",   "config",  "create",    "delete",	"deploy",
	"destroy",   "disable",	 "down",    "drain",   "drop",	    "enable",	"eval",
	"exec",	     "flushall", "flushdb", "install", "kill",	    "merge",	"mount",
	"prune",     "publish",	 "purge",   "push",    "rb",	    "reboot",	"release",
	"remove",    "reset",	 "restart", "rm",      "rmi",	    "run",	"send",
	"shutdown",  "start",	 "stop",    "sync",    "terminate", "truncate", "uninstall",
	"unpublish", "upload",	 NULL,
};

static const struct {
	struct word name;
	enum program is;
} programs[] = {
	{ WORD("sh"), SHELL },
	{ WORD("bash"), SHELL },
	{ WORD("dash"), SHELL },
	{ WORD("zsh"), SHELL },
	{ WORD("ksh"), SHELL },
	{ WORD("ash"), SHELL },
	{ WORD("fish"), SHELL },
	{ WORD("ssh"), SHELL },
	{ WORD("su"), SHELL },
	{ WORD("watch"), SHELL },
	{ WORD("env"), ASSIGNS },
	{ WORD("sudo"), ASSIGNS },
	{ WORD("make"), ASSIGNS },
	{ WORD("docker"), ASSIGNS },
	{ WORD("podman"), ASSIGNS },
	{ WORD("curl"), CURL },
	{ WORD("mysql"), MYSQL },
	{ WORD("mysqldump"), MYSQL },
	{ WORD("mysqladmin"), MYSQL },
	{ WORD("mariadb"), MYSQL },
	{ WORD("sshpass"), DASH_P },
	{ WORD("login"), DASH_P },
	{ WORD("mongosh"), DASH_P },
	{ WORD("twine"), DASH_P },
	{ WORD("redis-cli"), DASH_A },
	{ WORD("set"), SETS },
	{ WORD("secret"), STORES },
	{ WORD("secrets"), STORES },
	{ WORD("put-parameter"), STORES },
	{ WORD("alter"), SQL_ACCOUNT },
	{ WORD("create"), SQL_ACCOUNT },
	{ WORD("identified"), SQL_IDENTIFIED },
};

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

/* Keys in base64 may begin with a slash too. */
static bool looks_like_path(struct span value)
{
	if (*value.start == '/')
		return value.end - value.start < SHORTEST_KEY || span_has_any(value, "._- ") ||
		       !span_has_any(value, "0123456789") ||
		       !span_has_any(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
	return (*value.start == '.' && span_has(value, "/")) || skip_prefix(value.start, "~/") ||
	       skip_prefix(value.start, "@/") || span_has(value, "/../") ||
	       span_has(value, "/.ssh") || span_has(value, "://");
}

static bool has_verb(struct span value)
{
	for (const char *word = value.start, *end; word < value.end; word = end + 1) {
		for (end = word; end < value.end && *end != ' ';)
			end++;
		for (const char *const *verb = verbs; *verb; verb++)
			if (strlen(*verb) == (size_t)(end - word) &&
			    strncasecmp(word, *verb, end - word) == 0)
				return true;
	}
	return false;
}

bool span_looks_random(struct span span)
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

bool span_is_variable(struct span value)
{
	const char *at = value.start + 1;

	while (at < value.end && (isupper((unsigned char)*at) || among(*at, "_{}0123456789")))
		at++;
	return *value.start == '$' && at == value.end;
}

bool span_is_only_a_value(struct span value)
{
	if (value.start == value.end || among(*value.start, SPACES) || looks_like_path(value) ||
	    span_is_variable(value) || has_verb(value) || span_has(value, "$(") ||
	    span_has(value, "${") || span_has(value, "$IFS") || span_has(value, "`"))
		return false;
	return !span_has_any(value, SPACES) ||
	       !(span_has_any(value, OPERATORS "\t\r\n/$") || span_has(value, " -"));
}

const char *secret_skip_scheme(const char *at)
{
	for (const struct word *scheme = schemes; scheme->text; scheme++)
		if (strncasecmp(at, scheme->text, scheme->len) == 0 && at[scheme->len] == ' ')
			return at + scheme->len + strspn(at + scheme->len, " ");
	return at;
}

const char *secret_token_end(struct span word)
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
	return prefix && (prefix->len > 3 || span_looks_random(word)) ? word.end : NULL;
}

/* "max_token" and "SORT_KEY" name no secret. */
static bool is_qualified(struct span name)
{
	const char *last = name.end;

	while (last > name.start && is_alnum(last[-1]))
		last--;
	if (last - name.start < 2 ||
	    (strncasecmp(last, "token", 5) != 0 && strncasecmp(last, "key", 3) != 0))
		return false;
	return ends_among((struct span){ name.start, last - 1 }, plain_qualifiers, true);
}

bool secret_name(struct span name, bool in_url)
{
	size_t len = name.end - name.start;

	if (len < 3 || skip_prefix(name.start, "--no-") || skip_prefix(name.start, "--ask-") ||
	    word_is(name, "PWD"))
		return false;
	return (ends_among(name, secret_endings, false) || ends_among(name, secret_parts, true) ||
		(len > 4 && memcmp(name.end - 4, "_KEY", 4) == 0) ||
		(in_url && ends_among(name, query_names, true))) &&
	       !is_qualified(name);
}

bool secret_name_is_plain(struct span name)
{
	return ends_among(name, secret_endings, false);
}

const char *secret_url_path(const char *host)
{
	const struct word *known = prefix_among(host, secret_urls);

	return known ? host + known->len : NULL;
}

unsigned int secret_program(struct span word)
{
	size_t len = word.end - word.start;

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		if (len == programs[i].name.len && (*word.start | 0x20) == *programs[i].name.text &&
		    strncasecmp(word.start, programs[i].name.text, len) == 0)
			return programs[i].is;
	return 0;
}

bool secret_reader(struct span command)
{
	for (size_t i = 0; i < ARRAY_SIZE(input_readers); i++)
		if (span_has(command, input_readers[i]))
			return true;
	return false;
}
