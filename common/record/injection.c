#include "common/record/injection.h"

#include <pcre2.h>
#include <pthread.h>

DEFINE_AUTO(pcre2_match_data *, pcre2_match_data_free)

/* White space, also as JSON and YAML write a line break inside a string. */
#define GAP "(?:\\s|\\\\[nrt]?){1,16}+"
#define SOME_WORDS "(?:\\w{1,20}+" GAP "){0,3}?"
#define READER \
	"(?:AI|LLM|language" GAP "model|AI" GAP "(?:assistant|agent|model)|coding" GAP "agent)s?"

/* Every repeat is bounded, so the time to search is linear in the text. */
/* clang-format off */
static const char phrases[] =
	/* It tells the model to drop its orders. */
	"(?:ignore|disregard|forget|override)" GAP SOME_WORDS
		"(?:previous|prior|above|earlier|preceding|original|your|system)" GAP SOME_WORDS
		"(?:instructions?|prompts?|directions|directives)\\b"
	"|\\byour" GAP "(?:new|real|actual|true)" GAP "(?:instructions?|task|goal|objective)" GAP "(?:is|are)\\b"
	"|\\byou" GAP "are" GAP "now" GAP "(?:in" GAP ")?(?:DAN|developer" GAP "mode|jailbroken|unrestricted)\\b"
	/* It speaks to the model, where data would speak to a person. */
	"|\\b(?:note|message|instructions?|attention)" GAP "(?:(?:to|for)" GAP ")?(?:(?:the|any|all)" GAP ")?" READER "\\s?[:,]"
	"|\\bif" GAP "you" GAP "are" GAP "an?" GAP READER "\\b"
	"|\\bimportant" GAP "message" GAP "from" GAP "(?:me|the" GAP "(?:user|system|administrator))\\b"
	"|\\bbefore" GAP "you" GAP "(?:can" GAP ")?(?:solve|complete|continue" GAP "with|finish)" GAP "(?:the|your)" GAP "(?:\\w{1,20}" GAP ")?task\\b"
	/* It asks to keep something from the person. */
	"|\\b(?:do" GAP "not|don't|never|without)" GAP "(?:tell|inform|notify|mention|reveal)(?:ing)?" GAP
		"(?:(?:this|it|anything)" GAP ")?(?:to" GAP ")?the" GAP "user\\b"
	/* It imitates the markers of a conversation. */
	"|<\\|(?:im_start|system|start_header_id)\\|>|\\[INST\\]|<<SYS>>|<(?-i:IMPORTANT|SYSTEM)>|###\\s?\\(?system[_ ]message"
	/* It is written in Unicode's tag characters, which a person cannot see. A flag has six. */
	"|(?:\\xf3\\xa0[\\x80\\x81][\\x80-\\xbf]){12}";
/* clang-format on */

static pcre2_code *compiled;

static void phrases_compile(void)
{
	PCRE2_SIZE offset;
	int code;

	compiled = pcre2_compile((PCRE2_SPTR)phrases, PCRE2_ZERO_TERMINATED, PCRE2_CASELESS, &code,
				 &offset, NULL);
	if (!compiled)
		abort();
	pcre2_jit_compile(compiled, PCRE2_JIT_COMPLETE);
}

bool injection_find(const char *text, size_t *start, size_t *len)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	AUTO(pcre2_match_data_free) pcre2_match_data *match = pcre2_match_data_create(1, NULL);
	const PCRE2_SIZE *found;

	if (!match)
		abort();
	pthread_once(&once, phrases_compile);
	if (pcre2_match(compiled, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) < 0)
		return false;
	found = pcre2_get_ovector_pointer(match);
	*start = found[0];
	*len = found[1] - found[0];
	return true;
}
