#include "common/record/redact.h"

#include <pcre2.h>

#include "common/record/secrets/scan.h"

#define REPLACEMENT "[redacted]"
#define MATCH_LIMIT 1000000
#define JIT_STACK_START (32 << 10)
#define JIT_STACK_MAX (8 << 20)

struct pattern {
	pcre2_code *code;
};

struct redactor {
	struct pattern *patterns;
	size_t pattern_count;
	pcre2_match_data *match;
	pcre2_match_context *context;
	pcre2_jit_stack *stack;
	struct buf spans, terminated;
};

static int redactor_add(struct redactor *redactor, const struct yaml *node, struct error *err)
{
	PCRE2_UCHAR cause[256];
	const char *text = "";
	PCRE2_SIZE offset;
	int code = yaml_str(node, &text, err);

	if (code)
		return code;

	pcre2_code *compiled =
		pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, &code, &offset, NULL);

	if (!compiled) {
		pcre2_get_error_message(code, cause, sizeof(cause));
		return yaml_error(node, err, "bad pattern in redact, at character %zu: %s",
				  offset + 1, (const char *)cause);
	}
	pcre2_jit_compile(compiled, PCRE2_JIT_COMPLETE);
	ARRAY_PUSH(redactor->patterns, redactor->pattern_count)->code = compiled;
	return 0;
}

static int redactor_add_all(struct redactor *redactor, const struct yaml *patterns,
			    struct error *err)
{
	if (patterns->type == YAML_SCALAR)
		return redactor_add(redactor, patterns, err);
	if (patterns->type == YAML_MAP)
		return yaml_error(patterns, err,
				  "redact is a list of regular expressions, such as ['acme_\\w+']");
	YAML_EACH(node, patterns) {
		int code = redactor_add(redactor, node, err);

		if (code)
			return code;
	}
	return 0;
}

int redactor_new(const struct yaml *patterns, struct redactor **out, struct error *err)
{
	AUTO(redactor_free) struct redactor *redactor = xalloc(sizeof(*redactor));
	int code = patterns ? redactor_add_all(redactor, patterns, err) : 0;

	if (code)
		return code;
	if (redactor->pattern_count) {
		redactor->match = pcre2_match_data_create(2, NULL);
		redactor->context = pcre2_match_context_create(NULL);
		redactor->stack = pcre2_jit_stack_create(JIT_STACK_START, JIT_STACK_MAX, NULL);
		if (!redactor->match || !redactor->context)
			abort();
		pcre2_set_match_limit(redactor->context, MATCH_LIMIT);
		pcre2_jit_stack_assign(redactor->context, NULL, redactor->stack);
	}
	*out = MOVE(redactor);
	return 0;
}

void redactor_free(struct redactor *redactor)
{
	if (!redactor)
		return;
	for (size_t i = 0; i < redactor->pattern_count; i++)
		pcre2_code_free(redactor->patterns[i].code);
	pcre2_match_data_free(redactor->match);
	pcre2_match_context_free(redactor->context);
	pcre2_jit_stack_free(redactor->stack);
	buf_free(&redactor->spans);
	buf_free(&redactor->terminated);
	free(redactor->patterns);
	free(redactor);
}

/* A pattern that gives up hides nothing, or a sandbox could hide anything by making it give up. */
static void find_pattern(struct redactor *redactor, const pcre2_code *code, const char *arg)
{
	const PCRE2_SIZE *at = pcre2_get_ovector_pointer(redactor->match);
	size_t len = strlen(arg);

	for (size_t from = 0; from < len; from = MAX(at[1], from + 1)) {
		int groups = pcre2_match(code, (PCRE2_SPTR)arg, len, from, PCRE2_NOTEMPTY,
					 redactor->match, redactor->context);

		if (groups < 0)
			return;
		const PCRE2_SIZE *secret = groups != 1 && at[2] != PCRE2_UNSET ? at + 2 : at;

		if (secret[0] < secret[1])
			buf_add(&redactor->spans,
				&(struct span){ arg + secret[0], arg + secret[1] },
				sizeof(struct span));
	}
}

static int compare_spans(const void *a, const void *b)
{
	const char *left = ((const struct span *)a)->start;
	const char *right = ((const struct span *)b)->start;

	return (left > right) - (left < right);
}

void redact_argv(struct redactor *redactor, struct strlist argv, struct buf *out)
{
	if (!argv.len)
		return;
	if (argv.data[argv.len - 1]) {
		buf_truncate(&redactor->terminated, 0);
		buf_add(&redactor->terminated, argv.data, argv.len);
		argv = (struct strlist){ redactor->terminated.data, argv.len + 1 };
	}
	buf_truncate(&redactor->spans, 0);
	secrets_find(argv, &redactor->spans);
	for (size_t i = 0; i < redactor->pattern_count; i++)
		STRLIST_EACH(arg, argv)
			find_pattern(redactor, redactor->patterns[i].code, arg);

	struct span *spans = (struct span *)redactor->spans.data;
	size_t count = redactor->spans.len / sizeof(*spans);
	const char *done = argv.data;

	if (count > 1)
		qsort(spans, count, sizeof(*spans), compare_spans);
	for (size_t i = 0; i < count; i++) {
		if (spans[i].start >= done) {
			buf_add(out, done, spans[i].start - done);
			buf_add_str(out, REPLACEMENT);
		}
		done = MAX(done, spans[i].end);
	}
	buf_add(out, done, argv.data + argv.len - done);
}

bool redact_url_in_path(struct redactor *redactor, const char *path, struct buf *out)
{
	AUTO(buf_free) struct buf url = { 0 };
	const char *colon = strstr(path, ":/");

	if (!colon)
		return false;
	/* Making the path absolute has merged the scheme's two slashes. */
	for (; colon; colon = strstr(path, ":/")) {
		const char *host = colon + 1 + strspn(colon + 1, "/");

		buf_add(&url, path, colon - path);
		/* What ends in a colon is no host, but may be the scheme that follows. */
		buf_add_str(&url, strchrnul(host, '/')[-1] == ':' ? ":/" : "://");
		path = host;
	}
	buf_add_str(&url, path);
	buf_truncate(out, 0);
	redact_argv(redactor, (struct strlist){ url.data, url.len + 1 }, out);
	return !streq(out->data, url.data);
}
