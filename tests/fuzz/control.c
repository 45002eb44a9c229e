/* Anybody can write to the control socket. The first byte says how the rest arrives. */
#include "common/protocol/message.h"
#include "tests/fuzz/fuzz.h"

/* What was decoded must come out the same after it has been encoded and decoded again. */
static void round_trip(const struct message *message, struct arena *arena)
{
	AUTO(buf_free) struct buf first = { 0 }, second = { 0 };
	struct message_decoder decoder = { .ended = true };
	struct message again;
	struct error err;
	size_t used;

	message_encode(&first, message);
	REQUIRE(message_decode(&decoder, first.data, first.len, &used, arena, &again, &err) == 0);
	REQUIRE(used == first.len && again.type == message->type);
	message_encode(&second, &again);
	REQUIRE(streq(first.data, second.data));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct message_decoder decoder = { 0 };
	size_t step, at = 1, arrived = 1;

	if (!size)
		return 0;
	decoder.asks = data[0] & 1;
	decoder.has_descriptors = data[0] & 2;
	step = 1 + (data[0] >> 2);
	while (at < size) {
		AUTO(arena_free) struct arena arena = { 0 };
		struct message message;
		struct error err;
		size_t used;
		int ret;

		arrived = MIN(arrived + step, size);
		decoder.ended = arrived == size;
		ret = message_decode(&decoder, (const char *)data + at, arrived - at, &used, &arena,
				     &message, &err);
		REQUIRE(used <= arrived - at);
		if (!used && (ret || decoder.ended))
			break;
		if (used && !ret && message.type != MESSAGE_ASK)
			round_trip(&message, &arena);
		at += used;
	}
	return 0;
}
