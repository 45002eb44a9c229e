/* JSON text in any format and wrapping, through the reader. */
#include "exporters/format.h"
#include "tests/fuzz/records.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_records(fuzz_file(data, size), &(struct reader_query){ .decode = format_read });
	return 0;
}
