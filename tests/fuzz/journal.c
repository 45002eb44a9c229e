/* A segment, through the reader and verify. */
#include "tests/fuzz/records.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_and_verify(data, size);
	read_records(fuzz_file(data, size), &(struct reader_query){ .after_seq = 5, .since = 1 });
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	return mutate_blocks(data, size, max_size, seed);
}
