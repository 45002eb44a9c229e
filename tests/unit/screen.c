#include "sandbox-hooks/run/screen.h"
#include "common/base/text.h"
#include "sandbox-hooks/run/question.h"
#include "tests/unit/unit.h"

static void feed(struct screen *screen, const char *text)
{
	screen_feed(screen, text, strlen(text));
}

START_TEST(a_replay_leaves_out_what_a_terminal_would_answer)
{
	struct screen screen = { 0 };

	feed(&screen,
	     "shell\033[?1049ha\033[6n\033[c\033]52;c;?\a\033[?u\033[31mb\a\033P+q54\033\\c");
	ck_assert_str_eq(screen.replay.data, "a\033[31mb\033\\c");
	screen_free(&screen);
}
END_TEST

START_TEST(a_lost_replay_is_found_again_at_the_next_clear)
{
	AUTO(free) char *flood = xalloc(SCREEN_REPLAY_MAX + 1);
	AUTO(buf_free) struct buf out = { 0 };
	struct screen screen = { 0 };

	feed(&screen, "\033[?25;1049h");
	screen_feed(&screen, flood, SCREEN_REPLAY_MAX + 1);
	ck_assert(!screen_restore(&screen, &out));
	feed(&screen, "\033[2Jnew\033[3");
	ck_assert(screen_restore(&screen, &out));
	ck_assert_str_eq(strstr(out.data, "new"), "new\033[3");
	screen_free(&screen);
}
END_TEST

START_TEST(it_does_not_matter_where_output_is_split)
{
	static const char *const pieces[] = { "\033", "[",  "?", "1049", "h",	       "l",
					      "2J",   "25", ";", "r",	 "]",	       "\a",
					      "c",    "\\", "x", "\030", "\033[?1049h" };
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		AUTO(buf_free) struct buf text = { 0 }, once = { 0 }, bytewise = { 0 };
		struct screen whole = { 0 }, split = { 0 };

		for (int i = 0; i < 40; i++)
			buf_add_str(&text, pieces[unit_random(&seed, ARRAY_SIZE(pieces))]);
		feed(&whole, text.data);
		for (size_t i = 0; i < text.len; i++)
			screen_feed(&split, text.data + i, 1);
		screen_restore(&whole, &once);
		screen_restore(&split, &bytewise);
		if (!streq(once.data, bytewise.data))
			ck_abort_msg("round %d differs", round);
		screen_free(&whole);
		screen_free(&split);
	}
}
END_TEST

static cJSON *request_with_argument(const char *argument)
{
	AUTO(free)
	char *text = xprintf(
		"{\"id\":\"r-1\",\"event\":{\"kind\":\"exec\",\"gate\":\"seccomp\",\"process\":{\"exe\":\"/%s\",\"cwd\":\"/%s\",\"argv\":[\"x\",\"%s\"]}},\"recent\":[{\"kind\":\"open\",\"file\":{\"path\":\"%s\"}},7]}",
		argument, argument, argument, argument);

	return cJSON_Parse(text);
}

START_TEST(a_question_fits_its_screen_whatever_the_sandbox_wrote)
{
	static const char *const pieces[] = {
		"a", " ", "\\n", "\\u001b[2J", "\xe2\x82\xac", "\\r"
	};
	uint64_t seed = 2;

	for (int round = 0; round < 300; round++) {
		AUTO(buf_free) struct buf argument = { 0 }, out = { 0 };
		int rows = 20 + (int)unit_random(&seed, 30),
		    columns = 60 + (int)unit_random(&seed, 99);
		AUTO(cJSON_Delete) cJSON *request = NULL;
		enum escape_state state = ESCAPE_NONE;
		int row = 0, column = 0, widest = 0;

		for (size_t left = unit_random(&seed, 1 << round % 12); left; left--)
			buf_add_str(&argument, pieces[unit_random(&seed, ARRAY_SIZE(pieces))]);
		request = request_with_argument(buf_str(&argument));
		question_draw(&(struct question){ .request = request, .sandbox_name = "box" }, rows,
			      columns, &out);
		for (const char *at = out.data; *at; at++) {
			column =
				*at == '\n' ? 0 : column + (!state && *at != '\033' && *at != '\r');
			state = escape_step(state, *at);
			row += *at == '\n';
			widest = MAX(widest, column);
		}
		ck_assert(row <= rows - 2 && widest <= columns);
		ck_assert(utf8_valid(out.data, out.len) && !strstr(out.data, "\033[2J"));
	}
}
END_TEST

START_TEST(only_a_whole_word_answers)
{
	AUTO(cJSON_Delete) cJSON *request = request_with_argument("x");
	struct question question = { .request = request, .sandbox_id = "s" };
	static const char *const no_answers[] = {
		"", " ", "yy", "deploy", "dir", "host", "resume"
	};
	AUTO(buf_free) struct buf out = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(no_answers); i++)
		ck_assert(!question_answer(&question, no_answers[i], NULL, &out));
	ck_assert(question_answer(&question, " No, not \"that\"", NULL, &out));
	ck_assert_str_eq(out.data,
			 "{\"op\":\"deny\",\"id\":\"r-1\",\"reason\":\"not \\\"that\\\"\"}");
}
END_TEST

UNIT_SUITE(screen, a_replay_leaves_out_what_a_terminal_would_answer,
	   a_lost_replay_is_found_again_at_the_next_clear, it_does_not_matter_where_output_is_split,
	   a_question_fits_its_screen_whatever_the_sandbox_wrote, only_a_whole_word_answers);
