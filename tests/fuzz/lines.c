/* JSON lines, through the reader. */
#include "tests/fuzz/records.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_records(fuzz_file(data, size), NULL);
	return 0;
}
