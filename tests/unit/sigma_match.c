#include "tests/unit/sigma_support.h"

#define NOW ((struct sigma_context){ 0 })

static bool detects(const char *category, const char *detection, const char *json)
{
	AUTO(free) char *text = xprintf(RULE("r", "%s", "%s"), category, detection);
	AUTO(sigma_free) struct sigma_set *set = compiled(text);

	return streq(hits_on_json(set, NULL, json, (struct sigma_context){ .risk = 12500 }), "r");
}

static const char *command_hits(struct sigma_set *set, const char *command)
{
	struct process process = { .argv = { command, strlen(command) + 1 } };

	return hits_on(set, NULL, &(struct event){ .kind = KIND_EXEC, .process = &process }, NOW);
}

START_TEST(string_modifiers)
{
	static const struct {
		const char *item, *yes, *no;
	} cases[] = {
		{ ": ls", "LS", "lsx" },
		{ ": ''", "", " " },
		{ ": 12", "12", "012" },
		{ ": [a, b]", "b", "ab" },
		{ ": 'a*c'",
		  "a\n\xff"
		  "c",
		  "a-cd" },
		{ ": 'a?c'", "a\u00e9c", "ac" },
		{ ": '*?\?'", "\u00e9x", "\u00e9" },
		{ ": 'a\\*'", "a*", "ab" },
		{ ": 'a\\\\*'", "a\\b", "a*" },
		{ ": 'a\\b'", "a\\b", "ab" },
		{ "|contains: 'b*d'", "abcde", "adcbe" },
		{ "|contains: 'x\\'", "ax\\b", "ax*" },
		{ "|startswith: ab", "ABc", "cab" },
		{ "|endswith: ab", "abab", "abc" },
		{ "|contains|all: [a, b]", "b a", "a a" },
		{ "|cased: Ab", "Ab", "ab" },
		{ "|contains|cased: Ab", "xAbx", "xaBx" },
		{ "|neq: [a, b]", "c", "B" },
		{ "|windash|contains: ' -f'", "x /f", "x +f" },
		{ "|windash: '-a -b -c -d'", "\u2013a \u2014b \u2015c /d", "-a -b -c d" },
		{ "|windash: 'a-b'", "a-b", "a/b" },
		{ "|base64: hello", "aGVsbG8=", "hello" },
		{ "|base64offset|contains: /bin/sh", "L2Jpbi9zaA==", "L2Jpbi9scw==" },
		{ "|base64offset|contains: /bin/sh", "eC9iaW4vc2g=", "eC9iaW4vbHM=" },
		{ "|base64offset|contains: /bin/sh", "eHgvYmluL3NoeHg=", "eHgvYmluL2xzeHg=" },
		{ "|wide|base64: hi", "aABpAA==", "aGk=" },
		{ "|utf16le|base64: hi", "aABpAA==", "AGgAaQ==" },
		{ "|utf16be|base64: hi", "AGgAaQ==", "aABpAA==" },
		{ "|utf16|base64: hi", "//5oAGkA", "aABpAA==" },
		{ "|re: 'a+b'", "xaabx", "xAABx" },
		{ "|re: 'a.*b'",
		  "a\xff"
		  "b",
		  "a\nb" },
		{ "|re|i: 'a+b'", "AB", "BA" },
		{ "|re|m: '^b$'", "a\nb\nc", "ab" },
		{ "|re|s: 'a.b'", "a\nb", "ab" },
		{ "|re|ignorecase|multiline|dotall: '^a.b'", "x\nA\nB", "xA\nB" },
		{ "|re|all: ['a$', '^b']", "ba", "ab" },
		{ "|gt: 5", "5.5", "5" },
		{ "|gte: 5", "5", "4" },
		{ "|lt: 5", "-1", "5" },
		{ "|lte: 5", "5", "x" },
		{ "|cidr: 10.1.0.0/17", "10.1.127.1", "10.1.128.1" },
		{ "|cidr: 127.0.0.0/8", "::ffff:127.0.0.1", "::1" },
		{ "|cidr: 'fe80::/10'", "febf::1", "fec0::1" },
		{ "|cidr: '::/0'", "::1", "10.0.0.1" },
		{ "|cidr: 0.0.0.0/0", "10.0.0.1", "::1" },
		{ "|minute: 5", "2026-12-25T10:05:00Z", "2026-12-25T05:10:00Z" },
		{ "|hour|gte: 22", "2026-12-25T23:00:00Z", "2026-12-25T21:59:00Z" },
		{ "|day: 25", "2026-12-25T10:00:00Z", "2026-12-26T10:00:00Z" },
		{ "|week: 52", "2026-12-25T10:00:00Z", "2026-12-28T10:00:00Z" },
		{ "|month: 12", "2026-12-25T10:00:00Z", "2026-11-25T10:00:00Z" },
		{ "|year|lt: 2027", "2026-12-25T10:00:00Z", "2027-01-01T00:00:00Z" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free)
		char *text =
			xprintf(RULE_ON("r", "process_creation", "CommandLine%s"), cases[i].item);
		AUTO(sigma_free) struct sigma_set *set = compiled(text);

		ck_assert_msg(streq(command_hits(set, cases[i].yes), "r"), "%s misses",
			      cases[i].item);
		ck_assert_msg(!*command_hits(set, cases[i].no), "%s matches", cases[i].item);
	}
}
END_TEST

START_TEST(conditions)
{
	/* For each command line from "" to "abc", in binary order with "a" as the lowest bit. */
	static const char *const lines[] = { "", "a", "b", "ab", "c", "ac", "bc", "abc" };
	static const char *const cases[][2] = {
		{ "xa and xb", "00010001" },	     { "xa or xb and _c", "01010111" },
		{ "(xa or xb) and _c", "00000111" }, { "not xa and xb", "00100010" },
		{ "not(xa and xb)", "11101110" },    { "NOT not xa", "01010101" },
		{ "1 of x*", "01110111" },	     { "any of *b", "00110011" },
		{ "all of x*", "00010001" },	     { "all of them", "00010001" },
		{ "not 1 of them", "10001000" },     { "1 of _*", "00001111" },
		{ "[xa and xb, _c]", "00011111" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free)
		char *text = xprintf(RULE("r", "process_creation",
					  "xa: {CommandLine|contains: a}, _c: [c], "
					  "xb: [{User: x}, {CommandLine|re: b}], condition: %s"),
				     cases[i][0]);
		AUTO(sigma_free) struct sigma_set *set = compiled(text);

		for (size_t j = 0; j < ARRAY_SIZE(lines); j++)
			ck_assert_msg(!*command_hits(set, lines[j]) == (cases[i][1][j] == '0'),
				      "%s on \"%s\"", cases[i][0], lines[j]);
	}
}
END_TEST

#define EXEC                                                                                       \
	"{`kind`:`exec`,`host`:`h1`,`time`:`2026-12-25T10:00:00Z`,`sandbox`:{`name`:`n`,"          \
	"`profile`:`dev`,`workspace`:`/w`,`labels`:{`role`:`coder`,`was`:`CODER`}},"               \
	"`process`:{`id`:`8-1`,`pid`:8,`exe`:`/usr/bin/dash`,`invoked`:`/bin/sh`,"                 \
	"`script`:`/w/s.sh`,`argv`:[`/bin/sh`,`./s.sh`,`x y`],`cwd`:`/w/d`,`uid`:0,`user`:`root`," \
	"`ancestors`:[`/usr/bin/make`,`/usr/bin/node`],"                                           \
	"`parent`:{`id`:`7-1`,`pid`:7,`exe`:`/usr/bin/make`,`argv`:[`make`,`all`]}}}"
#define WRITE \
	"{`kind`:`open`,`file`:{`path`:`/wx/a`,`access`:`write`},`sandbox`:{`workspace`:`/w`}}"
#define READ "{`kind`:`open`,`file`:{`path`:`/a`,`access`:`read`},`result`:`ENOENT`}"
#define RENAME "{`kind`:`rename`,`file`:{`path`:`/b`,`from`:`/a`}}"
#define CONNECT "{`kind`:`connect`,`net`:{`ip`:`::1`,`port`:22,`protocol`:`tcp`,`host`:`h`}}"

START_TEST(fields_and_categories)
{
	static const struct {
		const char *category, *items, *event;
		bool hit;
	} cases[] = {
		{ "process_creation", "Image|all: [/usr/bin/dash, /bin/sh, /w/s.sh]", EXEC, true },
		{ "process_creation", "CommandLine: /bin/sh ./s.sh x y, Arguments: x y", EXEC,
		  true },
		{ "process_creation", "Program|all: [s.sh, sh, dash], ProgramFile: /w/s.sh", EXEC,
		  true },
		{ "process_creation", "ParentImage: '*/make', ParentCommandLine: make all", EXEC,
		  true },
		{ "process_creation", "ProcessId: 8, ParentProcessId: 7, ProcessGuid: 8-1", EXEC,
		  true },
		{ "process_creation", "User: root, UserId: 0, CurrentDirectory: /w/d", EXEC, true },
		{ "process_creation", "Sandbox: n, Profile: dev, Label.role: coder", EXEC, true },
		{ "process_creation", "Workspace: /w, InWorkspace: true, Computer: h1", EXEC,
		  true },
		{ "process_creation", "Ancestors|endswith: /node, UtcTime|hour: 10", EXEC, true },
		{ "process_creation", "Risk|gt: 12, Risk|lt: 13, CreatedBySandbox: false", EXEC,
		  true },
		{ "process_creation", "Label.team: null, Label.role|exists: true", EXEC, true },
		{ "process_creation", "Label.team: '*'", EXEC, false },
		{ "process_creation", "Label.team|neq: x, Label.team|exists: false", EXEC, true },
		{ "process_creation", "User: null", EXEC, false },
		{ "process_creation", "Label.team: [x, null]", EXEC, true },
		{ "process_creation", "Label.role|fieldref: Label.was", EXEC, true },
		{ "process_creation", "Label.role|fieldref|cased: Label.was", EXEC, false },
		{ "process_creation", "CurrentDirectory|fieldref: Workspace", EXEC, false },
		{ "process_creation", "CurrentDirectory|fieldref|startswith: Workspace", EXEC,
		  true },
		{ "process_creation", "CurrentDirectory|fieldref|endswith: Workspace", EXEC,
		  false },
		{ "process_creation", "CommandLine|fieldref|contains: Image", EXEC, true },
		{ "process_creation", "'|all': [s.sh, make]", EXEC, true },
		{ "process_creation", "'|all': [s.sh, cmake]", EXEC, false },
		{ "process_termination", "User: root", EXEC, false },
		{ "process_termination", "ExitCode: 0", "{`kind`:`exit`,`process`:{`exit_code`:0}}",
		  true },
		{ "file_event", "TargetFilename: /wx/a, InWorkspace: false", WRITE, true },
		{ "file_access", "FileName: /wx/a, Access: write", WRITE, true },
		{ "file_access", "Access: read, Result: ENOENT, Failed: true", READ, true },
		{ "file_event", "TargetFilename: /a", READ, false },
		{ "file_modification", "TargetFilename: /a", READ, false },
		{ "file_modification", "Kind: rename, SourceFilename: /a", RENAME, true },
		{ "file_rename", "TargetFilename: /b, Image: null", RENAME, true },
		{ "file_delete", "TargetFilename: '*'", RENAME, false },
		{ "file_change", "Mode: '4755'", "{`kind`:`change`,`file`:{`mode`:`4755`}}", true },
		{ "network_connection", "DestinationPort: 22, Initiated: 'true'", CONNECT, true },
		{ "network_connection", "DestinationIsIpv6: true, DestinationHostname: h", CONNECT,
		  true },
		{ "network_listen", "Protocol: tcp", CONNECT, false },
		{ "dns_query", "QueryName: a, QueryResults|cidr: 10.0.0.0/8",
		  "{`kind`:`dns`,`dns`:{`name`:`a`,`answers`:[`::1`,`10.0.0.1`]}}", true },
		{ "privilege_use", "Call: bpf", "{`kind`:`privilege`,`call`:`bpf`}", true },
		{ "sandbox_usage", "Tasks|gt: 8", "{`kind`:`usage`,`usage`:{`tasks`:9}}", true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free) char *detection = xprintf("s: {%s}, condition: s", cases[i].items);

		ck_assert_msg(detects(cases[i].category, detection, cases[i].event) == cases[i].hit,
			      "%s: %s", cases[i].category, cases[i].items);
	}
}
END_TEST

START_TEST(placeholders_expand)
{
	AUTO(sigma_free)
	struct sigma_set *set =
		compiled("{title: r, name: r, logsource: {category: process_creation}, detection: "
			 "{s: {CommandLine|expand|endswith: '%tool% %verb%'}, condition: s}, "
			 "cgwarden: {placeholders: {tool: [a, b], verb: [c, d]}}}\n" RULE_ON(
				 "q", "process_creation", "User|expand: '%admins%'"));

	ck_assert_str_eq(command_hits(set, "x b c"), "r");
	ck_assert_str_eq(command_hits(set, "x b a"), "");
	ck_assert_uint_eq(sigma_summary(set)->skipped, 1);
	ck_assert_contains(sigma_summary(set)->warnings.data, "%admins% has no values");
}
END_TEST

START_TEST(a_pattern_at_its_limit_is_a_third_outcome)
{
	static const char *const conditions[][2] = {
		{ "slow", "r?" },
		{ "not slow", "r?" },
		{ "slow or sure", "r" },
		{ "slow and not sure", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(conditions); i++) {
		AUTO(free)
		char *text = xprintf(RULE("r", "process_creation",
					  "slow: {CommandLine|re: '^(a+)+$'}, "
					  "sure: {CommandLine|contains: a}, condition: %s"),
				     conditions[i][0]);
		AUTO(sigma_free) struct sigma_set *set = compiled(text);

		ck_assert_str_eq(command_hits(set, "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!"),
				 conditions[i][1]);
	}
}
END_TEST

START_TEST(the_longest_command_line_is_matched_in_bounded_steps)
{
	AUTO(sigma_free)
	struct sigma_set *set = compiled(
		RULE_ON("deep", "process_creation", "CommandLine|re: '(.){200,}'")
			RULE_ON("end", "process_creation", "CommandLine|re: '\\bmark$'") RULE_ON(
				"square", "process_creation", "CommandLine|re: 'a.*[bc]\\d'"));
	AUTO(free) char *line = xalloc(ARGV_MAX);

	memset(line, 'a', ARGV_MAX - 6);
	memcpy(line + ARGV_MAX - 6, " mark", 6);
	ck_assert_str_eq(command_hits(set, line), "deep end square?");
}
END_TEST

START_TEST(rules_that_read_result_wait_for_it)
{
	AUTO(sigma_free)
	struct sigma_set *set = compiled(RULE_ON("plain", "file_delete", "Failed: [true, false]")
						 RULE_ON("late", "file_delete", "Result|neq: ok"));
	struct event event = { .kind = KIND_DELETE, .gate = GATE_SECCOMP };

	ck_assert(sigma_find(set, "late")->reads_result && !sigma_find(set, "plain")->reads_result);
	ck_assert_str_eq(hits_on(set, NULL, &event, NOW), "plain");
	event.result = "EPERM";
	ck_assert_str_eq(hits_on(set, NULL, &event, (struct sigma_context){ .result_only = true }),
			 "late");
}
END_TEST

START_TEST(only_a_stamp_lets_a_command_line_be_reused)
{
	AUTO(sigma_free)
	struct sigma_set *set = compiled(RULE_ON("r", "file_delete", "CommandLine: rm a"));
	struct process process = { .stamp = stamp_next(), .argv = { "rm\0a", 5 } };
	struct event event = { .kind = KIND_DELETE, .process = &process };

	ck_assert_str_eq(hits_on(set, NULL, &event, NOW), "r");
	ck_assert_str_eq(hits_on(set, NULL, &event, NOW), "r");
	ck_assert_str_eq(hits_on(set, NULL, &(struct event){ .kind = KIND_DELETE }, NOW), "");
	ck_assert_str_eq(hits_on(set, NULL, &event, NOW), "r");
	process = (struct process){ .stamp = stamp_next(), .argv = { "rm\0b", 5 } };
	ck_assert_str_eq(hits_on(set, NULL, &event, NOW), "");
}
END_TEST

START_TEST(command_lines_are_taken_apart)
{
	/* Words are separated by "~". */
	static const char *const cases[][3] = {
		{ "python3.11~-W~ignore~-u~-m~twine~upload", "Arguments", "upload" },
		{ "python3.11~-m~twine~upload", "Program", "twine" },
		{ "python3~-c~print(1)", "Program", "python3" },
		{ "python3~-~x", "Arguments", "- x" },
		{ "node~--no-warnings~/usr/bin/npm~publish", "Program", "npm" },
		{ "env~node~/usr/bin/npm~publish", "Program", "env" },
		{ "busybox~rm~-r", "Program", "rm" },
		{ "a b~push", "Arguments", "push" },
		{ "sh~-e~../i.sh", "ProgramFile", "/i.sh" },
		{ "sh~i.sh~-c~x", "ShellCommand", "" },
		{ "/bin/bash~-o~pipefail~-lc~a | b", "ShellCommand", "a | b" },
		{ "sh~-c~-l~a # b\nc", "ShellCommand", "a \nc" },
		{ "sh~-c~a <<-'E' <<F | b\nx\n\tE\ny\nF\nc", "ShellCommand", "a   | b\nc" },
		{ "sh~-c~echo $((1<<2))\nc", "ShellCommand", "echo $((1<<2))\nc" },
		{ "sh~-c~a 'b | c' \"d\" <<<e \\\nf", "ShellCommand", "a '' \"d\" <<<e f" },
		{ "sh~-c~eval 'a \"b c\" | d'; sh -c \"e f\"", "ShellCommand",
		  "eval 'a \"\" | d'; sh -c \"e f\"" },
		{ "sh~-c~a \"$(b c)\" 'open", "ShellCommand", "a \"$(b c)\" 'open" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free) char *words = xstrdup(cases[i][0]);
		AUTO(buf_free) struct buf values = { 0 };
		struct process process = { .argv = { words, strlen(words) + 1 }, .cwd = "/w" };

		for (char *at = words; (at = strchr(at, '~'));)
			*at++ = '\0';
		sigma_field_values(cases[i][1],
				   &(struct event){ .kind = KIND_EXEC, .process = &process }, &NOW,
				   &values);
		ck_assert_str_eq(buf_str(&values), cases[i][2]);
	}
}
END_TEST

#define FILTER(logsource, body) "---\n{title: f, logsource: {" logsource "}, filter: {" body "}}\n"
#define TWO_RULES                                          \
	RULE_ON("a", "file_access", "TargetFilename: '*'") \
	RULE_ON("b", "file_access", "TargetFilename: '*'")

START_TEST(filters_are_anded_to_their_rules)
{
	static const char *const cases[][3] = {
		{ FILTER("category: file_access",
			 "rules: [a], s: {FileName: /a}, condition: not s"),
		  "b", "a b" },
		{ FILTER("product: linux", "rules: b, s: {FileName: /a}, condition: s"), "a b",
		  "a" },
		{ FILTER("product: linux", "rules: any, s: {FileName: '*a'}, condition: not s"), "",
		  "" },
		{ FILTER("category: file_event",
			 "rules: [a, b], s: {FileName: '*'}, condition: not s"),
		  "a b", "" },
		{ FILTER("product: windows", "rules: any, s: {FileName: '*'}, condition: not s"),
		  "a b", "a b" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free) char *text = xprintf("%s" TWO_RULES, cases[i][0]);
		AUTO(sigma_free) struct sigma_set *set = compiled(text);

		ck_assert_str_eq(hits_on_json(set, NULL, READ, NOW), cases[i][1]);
		ck_assert_str_eq(hits_on_json(set, NULL, WRITE, NOW), cases[i][2]);
	}
}
END_TEST

START_TEST(an_escaped_value_matches_only_itself)
{
	AUTO(buf_free) struct buf value = { 0 };

	sigma_escape(&value, "a\\*?");

	AUTO(free)
	char *text = xprintf(RULE_ON("r", "process_creation", "CommandLine: '%s'"), value.data);
	AUTO(sigma_free) struct sigma_set *set = compiled(text);

	ck_assert_str_eq(command_hits(set, "a\\*?"), "r");
	ck_assert_str_eq(command_hits(set, "a\\xy"), "");
}
END_TEST

UNIT_SUITE(sigma_match, string_modifiers, conditions, fields_and_categories, placeholders_expand,
	   a_pattern_at_its_limit_is_a_third_outcome,
	   the_longest_command_line_is_matched_in_bounded_steps, rules_that_read_result_wait_for_it,
	   only_a_stamp_lets_a_command_line_be_reused, command_lines_are_taken_apart,
	   filters_are_anded_to_their_rules, an_escaped_value_matches_only_itself);
