#include "analysis/report.h"

#include <assert.h>
#include <openssl/evp.h>

#include "common/base/file.h"
#include "common/base/sha256.h"
#include "common/base/text.h"

/* Each after those that it imports. Joined, they share one scope, so no name may be in two. */
static const char *const modules[] = { "dom.js",   "format.js",	   "record.js",
				       "risk.js",  "processes.js", "targets.js",
				       "story.js", "report.js",	   NULL };
static const char *const sheets[] = { "base.css", "story.css", NULL };

static void join_sources(const char *const *names, struct buf *out)
{
	for (; *names; names++) {
		AUTO(free) char *path = xprintf("dashboards/web/%s", *names);
		const struct embedded *file = embedded_find(path);

		assert(file);
		for (const char *line = file->data, *end; *line; line = end + (*end != '\0')) {
			bool import = skip_prefix(line, "import ");

			end = strchrnul(line, import ? ';' : '\n');
			if (!import)
				buf_printf(out, "%.*s\n", (int)(end - line), line);
		}
	}
}

static void add_hash_source(struct buf *html, const char *directive, const struct buf *text)
{
	unsigned char digest[HASH_SIZE], encoded[2 * HASH_SIZE];

	sha256(text->data, text->len, digest);
	EVP_EncodeBlock(encoded, digest, sizeof(digest));
	buf_printf(html, "; %s 'sha256-%s'", directive, (const char *)encoded);
}

/* With no angle bracket left in it, nothing that a sandbox wrote can end or start an element. */
static void add_inert(struct buf *html, const char *text, bool json)
{
	for (size_t plain; *text; text += plain ?: 1) {
		plain = strcspn(text, "<>&");
		if (plain)
			buf_add(html, text, plain);
		else if (json)
			buf_printf(html, "\\u%04x", (unsigned int)*text);
		else
			buf_add_str(html, *text == '<' ? "&lt;" : *text == '>' ? "&gt;" : "&amp;");
	}
}

void report_from_json(const char *json, const char *lines, struct buf *html)
{
	AUTO(buf_free) struct buf script = { 0 };
	AUTO(buf_free) struct buf style = { 0 };
	char now[TIME_TEXT_SIZE];

	join_sources(modules, &script);
	join_sources(sheets, &style);
	time_format(now, clock_wall_ns());
	buf_add_str(html,
		    "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
		    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'");
	add_hash_source(html, "script-src", &script);
	add_hash_source(html, "style-src", &style);
	buf_printf(
		html,
		"\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		"<title>cgwarden incident report</title>\n<style>%s</style>\n</head>\n"
		"<body data-made=\"%s\" data-version=\"" CGWARDEN_VERSION "\">\n"
		"<noscript><main><h1>cgwarden incident report</h1>\n"
		"<p>The full report needs JavaScript. These are its findings and answers.</p>\n<pre>",
		style.data, now);
	add_inert(html, lines, false);
	buf_add_str(html,
		    "</pre></main></noscript>\n<script type=\"application/json\" id=\"story\">");
	add_inert(html, json, true);
	buf_printf(html, "</script>\n<script type=\"module\">%s</script>\n</body>\n</html>\n",
		   script.data);
}

void report_from_story(struct story *story, struct buf *html)
{
	AUTO(buf_free) struct buf json = { 0 };
	AUTO(buf_free) struct buf lines = { 0 };

	story_to_json(story, &json);
	story_to_lines(story, &lines);
	report_from_json(json.data, buf_str(&lines), html);
}

int report_write(const char *path, const char *sandbox, struct buf *html, struct error *err)
{
	AUTO(story_free) struct story *story = story_new(path, sandbox);
	int code = story_update(story, NULL, err);

	if (code)
		return code;
	report_from_story(story, html);
	return story_damaged(story) > 0;
}
