/*
 * A 32-bit program without a C library: it makes, renames and deletes a file, connects to the port
 * in its argument through socketcall(), sends it a datagram, and becomes /bin/true.
 */
enum {
	EXIT = 1,
	OPEN = 5,
	UNLINK = 10,
	EXECVE = 11,
	RENAME = 38,
	SOCKETCALL = 102
};
enum {
	SOCKET = 1,
	CONNECT = 3
};

#ifdef __arm__
#define SENDMSG 296

static long raw_call(long number, long first, long second, long third)
{
	register long r7 __asm__("r7") = number, r0 __asm__("r0") = first;
	register long r1 __asm__("r1") = second, r2 __asm__("r2") = third;

	__asm__ volatile("svc #0" : "+r"(r0) : "r"(r7), "r"(r1), "r"(r2) : "memory");
	return r0;
}

__asm__(".globl _start; _start: mov r0, sp; bl begin");
#else
#define SENDMSG 370

static long raw_call(long number, long first, long second, long third)
{
	long result;

	__asm__ volatile("int $0x80"
			 : "=a"(result)
			 : "a"(number), "b"(first), "c"(second), "d"(third)
			 : "memory");
	return result;
}

__asm__(".globl _start; _start: push %esp; call begin");
#endif

static long call(long number, long first, long second, long third)
{
	long result = raw_call(number, first, second, third);

	return result < 0 ? raw_call(EXIT, -result, 0, 0) : result;
}

static long socket_call(long which, long first, long second, long third)
{
#ifdef __arm__
	/* It has no socketcall(), but numbers those calls in the same order. */
	return call(280 + which, first, second, third);
#else
	long arguments[] = { first, second, third };

	return call(SOCKETCALL, which, (long)arguments, 0);
#endif
}

__attribute__((used)) static void begin(char **stack)
{
	static unsigned char address[16] = { 2, 0, 0, 0, 127, 0, 0, 1 };
	static long message[7], argv[2];
	unsigned int port = 0;

	for (const char *digit = stack[2]; *digit; digit++)
		port = port * 10 + *digit - '0';
	address[2] = port >> 8;
	address[3] = port;
	message[0] = (long)address;
	message[1] = sizeof(address);
	argv[0] = (long)"true";

	call(OPEN, (long)"made", 0101, 0600);
	call(RENAME, (long)"made", (long)"moved", 0);
	call(UNLINK, (long)"moved", 0, 0);
	socket_call(CONNECT, socket_call(SOCKET, 2, 1, 0), (long)address, sizeof(address));
	call(SENDMSG, socket_call(SOCKET, 2, 2, 0), (long)message, 0);
	call(EXECVE, (long)"/bin/true", (long)argv, 0);
}
