#include "rules/sigma/pattern.h"

#include <pcre2.h>

#include "common/base/text.h"
#include "common/linux/ip.h"

#define REGEX_STEPS_MAX 5000000
#define REGEX_STACK_MAX (16 << 20)
/* PCRE2 counts its steps afresh at each starting position; beyond this length we do not let it. */
#define REGEX_LONG_VALUE 1024

static size_t character_length(const char *text, size_t len)
{
	size_t length = (uint8_t)*text < 0x80 ? 1 : utf8_length(text, len);

	return length ? length : 1;
}

/* How many bytes of the text, which is not empty, the token takes; 0 if it does not match. */
static inline size_t token_length(uint16_t token, bool cased, const char *text, size_t len)
{
	uint8_t byte = (uint8_t)*text;

	if (token < TOKEN_ANY)
		return cased ? byte == token : fold(byte) == fold((uint8_t)token);
	if (token == TOKEN_ONE)
		return character_length(text, len);
	if (byte == '-' || byte == '/')
		return 1;
	return skip_prefix(text, "\u2013") || skip_prefix(text, "\u2014") ||
			       skip_prefix(text, "\u2015") ?
		       3 :
		       0;
}

/* The first place from at on where the token could match. */
static inline size_t next_start(uint16_t token, struct span value, size_t at)
{
	/* Setting this bit makes the two cases of a letter equal, and some other pairs too. */
	while (token < 0x80 && at < value.len && (value.text[at] | 0x20) != (token | 0x20))
		at++;
	return at;
}

bool wildcard_match(struct wildcard pattern, bool cased, struct span value)
{
	size_t token = 0, at = 0, retry_token = 0, retry_at = 0, taken;

	while (at < value.len) {
		if (token < pattern.len && pattern.tokens[token] == TOKEN_ANY) {
			if (++token == pattern.len)
				return true;
			retry_token = token;
			at = retry_at = next_start(pattern.tokens[token], value, at);
		} else if (token < pattern.len &&
			   (taken = token_length(pattern.tokens[token], cased, value.text + at,
						 value.len - at))) {
			token++;
			at += taken;
		} else if (retry_token) {
			retry_at += character_length(value.text + retry_at, value.len - retry_at);
			token = retry_token;
			at = retry_at = next_start(pattern.tokens[token], value, retry_at);
		} else {
			return false;
		}
	}
	while (token < pattern.len && pattern.tokens[token] == TOKEN_ANY)
		token++;
	return token == pattern.len;
}

void sigma_escape(struct buf *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("*?\\", *text))
			buf_add_char(out, '\\');
		buf_add_char(out, *text);
	}
}

struct regex_pool {
	struct table by_text;
	pcre2_match_data *data;
	pcre2_match_context *context;
	pcre2_jit_stack *stack;
};

struct regex {
	struct regex_pool *pool;
	char *text;
	uint32_t options, shortest;
	pcre2_code *code;
	pcre2_code *single_start; /* for long values; made when first needed, and may be NULL */
	bool jitted, tried_single_start;
};

struct regex_pool *regex_pool_new(void)
{
	struct regex_pool *pool = xalloc(sizeof(*pool));

	pool->data = pcre2_match_data_create(1, NULL);
	pool->context = pcre2_match_context_create(NULL);
	if (!pool->data || !pool->context)
		abort();
	pool->stack = pcre2_jit_stack_create(32 << 10, REGEX_STACK_MAX, NULL);
	pcre2_jit_stack_assign(pool->context, NULL, pool->stack);
	pcre2_set_match_limit(pool->context, REGEX_STEPS_MAX);
	pcre2_set_heap_limit(pool->context, 4 * REGEX_STACK_MAX >> 10);
	return pool;
}

static void regex_free(void *value)
{
	struct regex *regex = value;

	pcre2_code_free(regex->code);
	pcre2_code_free(regex->single_start);
	free(regex->text);
	free(regex);
}

void regex_pool_free(struct regex_pool *pool)
{
	table_free(&pool->by_text, regex_free);
	pcre2_match_data_free(pool->data);
	pcre2_match_context_free(pool->context);
	pcre2_jit_stack_free(pool->stack);
	free(pool);
}

static pcre2_code *compile_code(const char *text, uint32_t options, struct error *err)
{
	PCRE2_UCHAR cause[256];
	PCRE2_SIZE offset;
	int status;
	pcre2_code *code = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, options, &status,
					 &offset, NULL);

	if (!code) {
		pcre2_get_error_message(status, cause, sizeof(cause));
		error_set(err, -EINVAL, "bad regular expression: %s, at offset %zu", cause, offset);
	}
	return code;
}

int regex_compile(struct regex_pool *pool, const char *text, const char *flags, struct regex **out,
		  struct error *err)
{
	AUTO(free) char *key = xprintf("%s/%s", flags, text);
	struct regex *regex = table_get(&pool->by_text, STR_KEY(key));

	if (!regex) {
		/* Bytes, not UTF-8: one invalid byte in a value would otherwise stop ".*". */
		uint32_t options = PCRE2_NEVER_UTF | (strchr(flags, 'i') ? PCRE2_CASELESS : 0) |
				   (strchr(flags, 'm') ? PCRE2_MULTILINE : 0) |
				   (strchr(flags, 's') ? PCRE2_DOTALL : 0);
		pcre2_code *code = compile_code(text, options, err);

		if (!code)
			return -EINVAL;
		regex = xalloc(sizeof(*regex));
		*regex = (struct regex){ pool, xstrdup(text), options, .code = code };
		pcre2_pattern_info(code, PCRE2_INFO_MINLENGTH, &regex->shortest);
		table_put(&pool->by_text, STR_KEY(key), regex);
	}
	*out = regex;
	return 0;
}

/* The same search as one anchored attempt, so that the step limit covers all of it. */
static pcre2_code *single_start_code(const struct regex *regex)
{
	AUTO(free) char *text = xprintf("(?s:.*?)(?:%s)", regex->text);
	pcre2_code *code;

	if (strstr(text, "(?R") || strstr(text, "(?0") || strstr(text, "(*") || strstr(text, "\\G"))
		return NULL;
	code = compile_code(text, regex->options | PCRE2_ANCHORED, NULL);
	if (code)
		pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
	return code;
}

static const pcre2_code *code_for(struct regex *regex, size_t len)
{
	if (len > REGEX_LONG_VALUE) {
		if (!regex->tried_single_start)
			regex->single_start = single_start_code(regex);
		regex->tried_single_start = true;
		if (regex->single_start)
			return regex->single_start;
	}
	/* Most expressions never get past the prefilter. Without a JIT, PCRE2 interprets. */
	if (!regex->jitted)
		pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE);
	regex->jitted = true;
	return regex->code;
}

enum truth regex_match(struct regex *regex, struct span value)
{
	if (value.len < regex->shortest)
		return TRUTH_NO;

	int status = pcre2_match(code_for(regex, value.len), (PCRE2_SPTR)value.text, value.len, 0,
				 0, regex->pool->data, regex->pool->context);

	if (status >= 0)
		return TRUTH_YES;
	return status == PCRE2_ERROR_NOMATCH ? TRUTH_NO : TRUTH_UNKNOWN;
}

const char *regex_text(const struct regex *regex)
{
	return regex->text;
}

size_t regex_shortest(const struct regex *regex)
{
	return regex->shortest;
}

bool regex_is_multiline(const struct regex *regex)
{
	return regex->options & PCRE2_MULTILINE;
}

/* Returns the number of bits that the text's own family has, or 0. */
static unsigned int address_parse(const char *text, uint8_t address[IP_BYTES])
{
	static const unsigned int bits[] = { [4] = 32, [6] = 128 };

	return bits[ip_parse(text, address)];
}

int network_parse(const char *text, struct network *network)
{
	const char *slash = strchrnul(text, '/');
	AUTO(free) char *address = xstrndup(text, (size_t)(slash - text));
	int64_t width = address_parse(address, network->address), bits = width;

	if (!width || (*slash && int_parse(slash + 1, &bits)) || bits < 0 || bits > width)
		return -EINVAL;
	network->bits = (unsigned int)(128 - width + bits);
	return 0;
}

bool network_contains(const struct network *network, const char *text)
{
	unsigned int whole = network->bits / 8, rest = network->bits % 8;
	uint8_t address[16];
	unsigned int width = address_parse(text, address);

	if (!width || (width == 32 && network->bits < 96))
		return false;
	if (memcmp(address, network->address, whole) != 0)
		return false;
	return !rest || !((address[whole] ^ network->address[whole]) >> (8 - rest));
}
