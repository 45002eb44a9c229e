/*
 * The system calls that cgwarden traces and gates, on x86-64. The kernel programs, the seccomp
 * filter, the keeper and the OCI configuration are all made from this table. It includes nothing,
 * so that it also compiles for BPF.
 *
 * ROW(name, number, number in the 32-bit ABI, effect, dir, path, from_dir, from, flags, value)
 *
 * The last six say which argument holds what, counted from 1; 0 means that the call has none. A
 * path without a dir starts at the working folder, and a dir without a path is the file itself.
 * from is the source of a rename or the target of a link. value is a mode, argv or the like.
 */
#pragma once

/* Those that the seccomp gate covers. Its filter tests them in this order. */
#define SYSCALLS_GATED(ROW)                                                \
	ROW(openat, 257, 295, OPEN, 1, 2, 0, 0, 3, 0)                      \
	ROW(open, 2, 5, OPEN, 0, 1, 0, 0, 2, 0)                            \
	ROW(openat2, 437, 437, OPEN_HOW, 1, 2, 0, 0, 0, 3)                 \
	ROW(creat, 85, 8, CREAT, 0, 1, 0, 0, 0, 0)                         \
	ROW(execve, 59, 11, EXEC, 0, 1, 0, 0, 0, 2)                        \
	ROW(execveat, 322, 358, EXEC, 1, 2, 0, 0, 5, 3)                    \
	ROW(connect, 42, 362, CONNECT, 0, 0, 0, 0, 0, 0)                   \
	ROW(unlinkat, 263, 301, UNLINK, 1, 2, 0, 0, 3, 0)                  \
	ROW(unlink, 87, 10, UNLINK, 0, 1, 0, 0, 0, 0)                      \
	ROW(rmdir, 84, 40, RMDIR, 0, 1, 0, 0, 0, 0)                        \
	ROW(rename, 82, 38, RENAME, 0, 2, 0, 1, 0, 0)                      \
	ROW(renameat, 264, 302, RENAME, 3, 4, 1, 2, 0, 0)                  \
	ROW(renameat2, 316, 353, RENAME, 3, 4, 1, 2, 5, 0)                 \
	ROW(truncate, 76, 92, TRUNCATE, 0, 1, 0, 0, 0, 0)                  \
	ROW(ftruncate, 77, 93, TRUNCATE, 1, 0, 0, 0, 0, 0)                 \
	ROW(chmod, 90, 15, CHMOD, 0, 1, 0, 0, 0, 2)                        \
	ROW(fchmod, 91, 94, CHMOD, 1, 0, 0, 0, 0, 2)                       \
	ROW(fchmodat, 268, 306, CHMOD, 1, 2, 0, 0, 0, 3)                   \
	ROW(fchmodat2, 452, 452, CHMOD, 1, 2, 0, 0, 4, 3)                  \
	ROW(link, 86, 9, LINK, 0, 2, 0, 1, 0, 0)                           \
	ROW(linkat, 265, 303, LINK, 3, 4, 1, 2, 5, 0)                      \
	ROW(symlink, 88, 83, SYMLINK, 0, 2, 0, 1, 0, 0)                    \
	ROW(symlinkat, 266, 304, SYMLINK, 2, 3, 0, 1, 0, 0)                \
	ROW(mknod, 133, 14, MKNOD, 0, 1, 0, 0, 0, 2)                       \
	ROW(mknodat, 259, 297, MKNOD, 1, 2, 0, 0, 0, 3)                    \
	ROW(open_by_handle_at, 304, 342, OPEN_BY_HANDLE, 1, 0, 0, 0, 3, 0) \
	ROW(io_uring_setup, 425, 425, IO_URING, 0, 0, 0, 0, 0, 0)

#define SYSCALLS_ONLY_TRACED(ROW)                                             \
	ROW(listen, 50, 363, LISTEN, 0, 0, 0, 0, 0, 0)                        \
	ROW(sendto, 44, 369, CONNECT, 0, 0, 0, 0, 0, 0)                       \
	ROW(sendmsg, 46, 370, CONNECT, 0, 0, 0, 0, 0, 0)                      \
	ROW(sendmmsg, 307, 345, CONNECT, 0, 0, 0, 0, 0, 0)                    \
	ROW(chdir, 80, 12, STATE, 0, 1, 0, 0, 0, 0)                           \
	ROW(fchdir, 81, 133, STATE, 0, 0, 0, 0, 0, 0)                         \
	ROW(setuid, 105, 23, STATE, 0, 0, 0, 0, 0, 0)                         \
	ROW(setreuid, 113, 70, STATE, 0, 0, 0, 0, 0, 0)                       \
	ROW(setresuid, 117, 164, STATE, 0, 0, 0, 0, 0, 0)                     \
	ROW(mount, 165, 21, MOUNT, 0, 2, 0, 0, 0, 0)                          \
	ROW(move_mount, 429, 429, MOUNT, 3, 4, 0, 0, 0, 0)                    \
	ROW(mount_setattr, 442, 442, MOUNT, 1, 2, 0, 0, 0, 0)                 \
	ROW(umount2, 166, 52, UMOUNT, 0, 1, 0, 0, 0, 0)                       \
	ROW(pivot_root, 155, 217, PIVOT_ROOT, 0, 0, 0, 0, 0, 0)               \
	ROW(chroot, 161, 61, CHROOT, 0, 0, 0, 0, 0, 0)                        \
	ROW(ptrace, 101, 26, PTRACE, 0, 0, 0, 0, 0, 1)                        \
	ROW(process_vm_writev, 311, 348, PROCESS_VM_WRITEV, 0, 0, 0, 0, 0, 0) \
	ROW(setns, 308, 346, SETNS, 0, 0, 0, 0, 0, 0)                         \
	ROW(unshare, 272, 310, UNSHARE, 0, 0, 0, 0, 1, 0)                     \
	ROW(bpf, 321, 357, BPF, 0, 0, 0, 0, 0, 0)                             \
	ROW(init_module, 175, 128, MODULE_LOAD, 0, 0, 0, 0, 0, 0)             \
	ROW(finit_module, 313, 350, MODULE_LOAD, 0, 0, 0, 0, 0, 0)            \
	ROW(delete_module, 176, 129, MODULE_UNLOAD, 0, 0, 0, 0, 0, 0)         \
	ROW(kexec_load, 246, 283, KEXEC, 0, 0, 0, 0, 0, 0)

/* Further numbers that do what a row does. From 512 on, the 64-bit ones belong to x32. */
#define SYSCALL_ALIASES(IN_64, IN_32) \
	IN_64(kexec_load, 320)        \
	IN_64(sendmsg, 518)           \
	IN_64(execve, 520)            \
	IN_64(ptrace, 521)            \
	IN_64(kexec_load, 528)        \
	IN_64(sendmmsg, 538)          \
	IN_64(process_vm_writev, 540) \
	IN_64(execveat, 545)          \
	IN_32(umount2, 22)            \
	IN_32(socketcall, 102)        \
	IN_32(truncate, 193)          \
	IN_32(ftruncate, 194)         \
	IN_32(setreuid, 203)          \
	IN_32(setresuid, 208)         \
	IN_32(setuid, 213)
