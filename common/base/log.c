/* log_line() stands apart from the rest of util.h, since it needs buffers and escapes. */
#include <stdarg.h>
#include <stdio.h>

#include "common/base/text.h"

const char *program_name = "cgwarden";
bool log_verbose;

void log_line(const char *fmt, ...)
{
	AUTO(buf_free) struct buf line = { 0 };
	char text[2048];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	buf_printf(&line, "%s: ", program_name);
	text_add_visible(&line, text, strlen(text));
	buf_add_char(&line, '\n');
	fwrite(line.data, 1, line.len, stderr);
}
