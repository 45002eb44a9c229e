/* Any text, as a shell's script: it is parsed, and its commands are listed, within the limits. */
#include "common/record/shell.h"

#include "common/record/command_list.h"
#include "tests/fuzz/fuzz.h"

static const struct tools *built_in_tools(void)
{
	static struct tools tools;
	static struct arena arena;
	const struct yaml *documents;

	if (tools.programs.count)
		return &tools;
	for (const struct embedded *file = embedded_files; file->name; file++) {
		if (!skip_prefix(file->name, "rules/tools/"))
			continue;
		REQUIRE(!yaml_parse(&arena, file->name, file->data, file->len, &documents, NULL));
		REQUIRE(!tools_read(&tools, &arena, documents->first, NULL));
	}
	REQUIRE(tools.programs.count);
	return &tools;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(free) char *text = xstrndup((const char *)data, size);
	AUTO(buf_free) struct buf argv = { 0 };
	struct shell_script script = shell_parse(&arena, text);

	for (size_t i = 0; i < script.count; i++) {
		const struct shell_command *command = script.commands[i];

		REQUIRE(command->piped_from.first <= command->piped_from.end);
		REQUIRE(command->piped_from.end <= i);
		for (size_t word = strlist_count(command->argv); word--;)
			REQUIRE(command->words[word].first <= command->words[word].end &&
				command->words[word].end <= strlen(script.outline));
	}
	strlist_add(&argv, "sh");
	strlist_add(&argv, "-c");
	strlist_add(&argv, text);

	struct process process = { .argv = strlist_of(&argv) };
	struct command_list list = command_list(built_in_tools(), &process, &arena);

	REQUIRE(list.count >= 1 && list.count <= COMMAND_COUNT_MAX);
	return 0;
}
