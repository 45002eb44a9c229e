/* A bundle, which comes from another machine: its manifest and seal are read too. */
#include "tests/fuzz/records.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	return mutate_blocks(data, size, max_size, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor text = cursor_over(data, size);
	struct seal seal;

	read_and_verify(data, size);
	while (seal_find(&text, &seal) != -ENOENT)
		;
	return 0;
}
