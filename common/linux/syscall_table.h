/*
 * The system calls that cgwarden traces and gates. The kernel programs, the seccomp
 * filter, the keeper and the OCI configuration are all made from this table. It includes nothing,
 * so that it also compiles for BPF.
 *
 * ROW(name, (x86-64, i386, arm64, arm), effect, dir, path, from_dir, from, flags, value)
 *
 * In brackets are the call's numbers: for each architecture its own, and that of its 32-bit ABI.
 * The last six say which argument holds what, counted from 1; 0 means that the call has none. A
 * path without a dir starts at the working folder, and a dir without a path is the file itself.
 * from is the source of a rename or the target of a link. value is a mode, argv or the like.
 * For a call that signals, dir is whom, and value is the signal or else a file's new owner.
 */
#pragma once

#define NUMBERS_MAX 560 /* every call has a lower number */
#define NO_CALL NUMBERS_MAX /* in place of a number: that ABI does not have the call */

/* Each picks one of a row's numbers, as in "NUMBER_64 numbers". */
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#define NUMBER_64(x86_64, x86, arm64, arm) x86_64
#define NUMBER_32(x86_64, x86, arm64, arm) x86
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#define NUMBER_64(x86_64, x86, arm64, arm) arm64
#define NUMBER_32(x86_64, x86, arm64, arm) arm
#else
#error "cgwarden knows the system calls of x86-64 and arm64 only"
#endif

/* Those that the seccomp gate covers. Its filter tests them in this order. */
#define SYSCALLS_GATED(ROW)                                                            \
	ROW(openat, (257, 295, 56, 322), OPEN, 1, 2, 0, 0, 3, 0)                       \
	ROW(open, (2, 5, NO_CALL, 5), OPEN, 0, 1, 0, 0, 2, 0)                          \
	ROW(openat2, (437, 437, 437, 437), OPEN_HOW, 1, 2, 0, 0, 0, 3)                 \
	ROW(creat, (85, 8, NO_CALL, 8), CREAT, 0, 1, 0, 0, 0, 0)                       \
	ROW(execve, (59, 11, 221, 11), EXEC, 0, 1, 0, 0, 0, 2)                         \
	ROW(execveat, (322, 358, 281, 387), EXEC, 1, 2, 0, 0, 5, 3)                    \
	ROW(connect, (42, 362, 203, 283), CONNECT, 0, 0, 0, 0, 0, 0)                   \
	ROW(unlinkat, (263, 301, 35, 328), UNLINK, 1, 2, 0, 0, 3, 0)                   \
	ROW(unlink, (87, 10, NO_CALL, 10), UNLINK, 0, 1, 0, 0, 0, 0)                   \
	ROW(rmdir, (84, 40, NO_CALL, 40), RMDIR, 0, 1, 0, 0, 0, 0)                     \
	ROW(rename, (82, 38, NO_CALL, 38), RENAME, 0, 2, 0, 1, 0, 0)                   \
	ROW(renameat, (264, 302, 38, 329), RENAME, 3, 4, 1, 2, 0, 0)                   \
	ROW(renameat2, (316, 353, 276, 382), RENAME, 3, 4, 1, 2, 5, 0)                 \
	ROW(truncate, (76, 92, 45, 92), TRUNCATE, 0, 1, 0, 0, 0, 0)                    \
	ROW(ftruncate, (77, 93, 46, 93), TRUNCATE, 1, 0, 0, 0, 0, 0)                   \
	ROW(chmod, (90, 15, NO_CALL, 15), CHMOD, 0, 1, 0, 0, 0, 2)                     \
	ROW(fchmod, (91, 94, 52, 94), CHMOD, 1, 0, 0, 0, 0, 2)                         \
	ROW(fchmodat, (268, 306, 53, 333), CHMOD, 1, 2, 0, 0, 0, 3)                    \
	ROW(fchmodat2, (452, 452, 452, 452), CHMOD, 1, 2, 0, 0, 4, 3)                  \
	ROW(link, (86, 9, NO_CALL, 9), LINK, 0, 2, 0, 1, 0, 0)                         \
	ROW(linkat, (265, 303, 37, 330), LINK, 3, 4, 1, 2, 5, 0)                       \
	ROW(symlink, (88, 83, NO_CALL, 83), SYMLINK, 0, 2, 0, 1, 0, 0)                 \
	ROW(symlinkat, (266, 304, 36, 331), SYMLINK, 2, 3, 0, 1, 0, 0)                 \
	ROW(mknod, (133, 14, NO_CALL, 14), MKNOD, 0, 1, 0, 0, 0, 2)                    \
	ROW(mknodat, (259, 297, 33, 324), MKNOD, 1, 2, 0, 0, 0, 3)                     \
	ROW(open_by_handle_at, (304, 342, 265, 371), OPEN_BY_HANDLE, 1, 0, 0, 0, 3, 0) \
	ROW(kill, (62, 37, 129, 37), KILL, 1, 0, 0, 0, 0, 2)                           \
	ROW(tgkill, (234, 270, 131, 268), TGKILL, 1, 0, 0, 0, 0, 3)                    \
	ROW(tkill, (200, 238, 130, 238), KILL_ONE, 1, 0, 0, 0, 0, 2)                   \
	ROW(rt_sigqueueinfo, (129, 178, 138, 178), KILL_ONE, 1, 0, 0, 0, 0, 2)         \
	ROW(rt_tgsigqueueinfo, (297, 335, 240, 363), KILL_ONE, 1, 0, 0, 0, 0, 3)       \
	ROW(pidfd_send_signal, (424, 424, 424, 424), PIDFD_KILL, 1, 0, 0, 0, 4, 2)     \
	ROW(fcntl, (72, 55, 25, 55), FCNTL, 0, 0, 0, 0, 2, 3)                          \
	ROW(ioctl, (16, 54, 29, 54), IOCTL, 0, 0, 0, 0, 2, 3)                          \
	ROW(ptrace, (101, 26, 117, 26), PTRACE, 2, 0, 0, 0, 1, 1)                      \
	ROW(io_uring_setup, (425, 425, 425, 425), IO_URING, 0, 0, 0, 0, 0, 0)

#define SYSCALLS_ONLY_TRACED(ROW)                                                         \
	ROW(listen, (50, 363, 201, 284), LISTEN, 0, 0, 0, 0, 0, 0)                        \
	ROW(sendto, (44, 369, 206, 290), CONNECT, 0, 0, 0, 0, 0, 0)                       \
	ROW(sendmsg, (46, 370, 211, 296), CONNECT, 0, 0, 0, 0, 0, 0)                      \
	ROW(sendmmsg, (307, 345, 269, 374), CONNECT, 0, 0, 0, 0, 0, 0)                    \
	ROW(chdir, (80, 12, 49, 12), STATE, 0, 1, 0, 0, 0, 0)                             \
	ROW(fchdir, (81, 133, 50, 133), STATE, 0, 0, 0, 0, 0, 0)                          \
	ROW(setuid, (105, 23, 146, 23), STATE, 0, 0, 0, 0, 0, 0)                          \
	ROW(setreuid, (113, 70, 145, 70), STATE, 0, 0, 0, 0, 0, 0)                        \
	ROW(setresuid, (117, 164, 147, 164), STATE, 0, 0, 0, 0, 0, 0)                     \
	ROW(mount, (165, 21, 40, 21), MOUNT, 0, 2, 0, 0, 0, 0)                            \
	ROW(move_mount, (429, 429, 429, 429), MOUNT, 3, 4, 0, 0, 0, 0)                    \
	ROW(mount_setattr, (442, 442, 442, 442), MOUNT, 1, 2, 0, 0, 0, 0)                 \
	ROW(umount2, (166, 52, 39, 52), UMOUNT, 0, 1, 0, 0, 0, 0)                         \
	ROW(pivot_root, (155, 217, 41, 218), PIVOT_ROOT, 0, 0, 0, 0, 0, 0)                \
	ROW(chroot, (161, 61, 51, 61), CHROOT, 0, 0, 0, 0, 0, 0)                          \
	ROW(process_vm_writev, (311, 348, 271, 377), PROCESS_VM_WRITEV, 0, 0, 0, 0, 0, 0) \
	ROW(setns, (308, 346, 268, 375), SETNS, 0, 0, 0, 0, 0, 0)                         \
	ROW(unshare, (272, 310, 97, 337), UNSHARE, 0, 0, 0, 0, 1, 0)                      \
	ROW(bpf, (321, 357, 280, 386), BPF, 0, 0, 0, 0, 0, 0)                             \
	ROW(init_module, (175, 128, 105, 128), MODULE_LOAD, 0, 0, 0, 0, 0, 0)             \
	ROW(finit_module, (313, 350, 273, 379), MODULE_LOAD, 0, 0, 0, 0, 0, 0)            \
	ROW(delete_module, (176, 129, 106, 129), MODULE_UNLOAD, 0, 0, 0, 0, 0, 0)         \
	ROW(kexec_load, (246, 283, 104, 347), KEXEC, 0, 0, 0, 0, 0, 0)

/* Further numbers that do what a row does. From 512 on, those of x86-64 belong to x32. */
#define SYSCALL_ALIASES(ALIAS)                                     \
	ALIAS(kexec_load, (320, NO_CALL, 294, 401))                \
	ALIAS(truncate, (NO_CALL, 193, NO_CALL, 193))              \
	ALIAS(ftruncate, (NO_CALL, 194, NO_CALL, 194))             \
	ALIAS(setreuid, (NO_CALL, 203, NO_CALL, 203))              \
	ALIAS(setresuid, (NO_CALL, 208, NO_CALL, 208))             \
	ALIAS(setuid, (NO_CALL, 213, NO_CALL, 213))                \
	ALIAS(umount2, (NO_CALL, 22, NO_CALL, NO_CALL))            \
	ALIAS(socketcall, (NO_CALL, 102, NO_CALL, NO_CALL))        \
	ALIAS(fcntl, (NO_CALL, 221, NO_CALL, 221))                 \
	ALIAS(ioctl, (514, NO_CALL, NO_CALL, NO_CALL))             \
	ALIAS(rt_sigqueueinfo, (524, NO_CALL, NO_CALL, NO_CALL))   \
	ALIAS(rt_tgsigqueueinfo, (536, NO_CALL, NO_CALL, NO_CALL)) \
	ALIAS(sendmsg, (518, NO_CALL, NO_CALL, NO_CALL))           \
	ALIAS(execve, (520, NO_CALL, NO_CALL, NO_CALL))            \
	ALIAS(ptrace, (521, NO_CALL, NO_CALL, NO_CALL))            \
	ALIAS(kexec_load, (528, NO_CALL, NO_CALL, NO_CALL))        \
	ALIAS(sendmmsg, (538, NO_CALL, NO_CALL, NO_CALL))          \
	ALIAS(process_vm_writev, (540, NO_CALL, NO_CALL, NO_CALL)) \
	ALIAS(execveat, (545, NO_CALL, NO_CALL, NO_CALL))
