/* The collector's side of the lsm gate: its programs, and the argv of an exec. */
#pragma once

#include <bpf/libbpf.h>

#include "bpf-progs/shared.h"
#include "common/base/buf.h"

enum lsm_mode {
	LSM_NONE,
	LSM_BPF, /* programs of the BPF LSM */
	LSM_FMOD_RET, /* the same, on the functions that call the LSMs */
};

/* The mode that is worth a load; LSM_NONE if the kernel refuses such programs outright. */
enum lsm_mode lsm_mode_to_try(void);
/* NULL for LSM_NONE. */
const char *lsm_mode_name(enum lsm_mode mode);
/* Before the object is loaded: leaves out the gate's programs but for those of that mode. */
void lsm_select(struct bpf_object *object, enum lsm_mode mode, bool has_file_truncate);
/* After it: a kernel that loads them may still lack the means to attach them. */
int lsm_check_attach(struct bpf_object *object, enum lsm_mode mode);

/*
 * Turns the caller's argv into the one that the program will get. named is the file as the caller
 * named it; interpreter is the last one's name, or NULL; heads are SCRIPT_HEAD bytes of each file
 * before that. False if binfmt_misc took a step, whose arguments can only be guessed.
 */
bool lsm_exec_argv(struct buf *argv, const char *named, const char *interpreter, const char *heads,
		   size_t head_count);
