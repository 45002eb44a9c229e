/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Files opened through io_uring. By the time a request completes its strings are gone, so only an
 * open that leaves a descriptor can be told; the collector records the rest as a gap.
 */
#pragma once

#include "bpf-progs/files.h"

#define IORING_OP_OPENAT 18
#define IORING_OP_OPENAT2 28

SEC("tp_btf/io_uring_complete")
int on_uring(__u64 *context)
{
	__u64 request = context[1];
	__u8 opcode = request ? PEEK(io_kiocb, request, opcode) : 0;

	if (opcode != IORING_OP_OPENAT && opcode != IORING_OP_OPENAT2)
		return 0;
	int index = slot_of_current();
	struct slot *slot = slot_at(index);

	/* The lsm gate reports these opens itself. A request begins with its operation's data. */
	if (!slot || slot->dormant || slot->gates.any_lsm || PEEK(io_open, request, file_slot))
		return 0;
	__u64 file = file_of(PEEK(io_kiocb, request, cqe.res));
	struct scratch *s = file ? record_begin(index, RECORD_OPEN) : NULL;

	if (!s)
		return 0;
	if (flags_write(PEEK(io_open, request, how.flags)))
		s->record.flags |= RECORD_WRITE;
	opened_describe(s, file);
	if (put_opened(s, file, false))
		record_send(s, false);
	scratch_release(s);
	return 0;
}
