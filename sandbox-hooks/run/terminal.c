#include "sandbox-hooks/run/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "common/base/file.h"

#define CHUNK (16 << 10)
#define DRAIN_CHUNKS 64 /* more than a pty holds: a writer that goes on cannot keep us */
#define BACKGROUND_CHECK_NS (250 * NS_PER_MS)
#define REDRAW_NS (300 * NS_PER_MS)

bool terminal_is_ours(const struct terminal *terminal)
{
	pid_t foreground = terminal->in < 0 ? 0 : tcgetpgrp(terminal->in);

	/* A terminal that does not control us has no background. */
	return foreground < 0 || (foreground && foreground == getpgrp());
}

void terminal_size(const struct terminal *terminal, int *rows, int *columns)
{
	struct winsize size = { 0 };

	ioctl(terminal->out, TIOCGWINSZ, &size);
	*rows = size.ws_row ? size.ws_row : 24;
	*columns = size.ws_col ? size.ws_col : 80;
}

static void pty_size(const struct terminal *terminal, int narrower_by)
{
	struct winsize size;

	if (terminal->master < 0 || ioctl(terminal->out, TIOCGWINSZ, &size) < 0)
		return;
	size.ws_col -= MIN(narrower_by, size.ws_col);
	ioctl(terminal->master, TIOCSWINSZ, &size);
}

void terminal_resize(struct terminal *terminal)
{
	pty_size(terminal, 0);
	terminal->resize_at = 0;
}

static int pty_open(struct terminal *terminal, uid_t owner, struct error *err)
{
	struct termios modes;

	terminal->master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	if (terminal->master >= 0 && unlockpt(terminal->master) == 0)
		terminal->slave =
			ioctl(terminal->master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (terminal->slave < 0 || fchown(terminal->slave, owner, -1) < 0)
		return error_set(err, -errno,
				 "cannot make a pty: %s; mount /dev/pts, or use --ask none",
				 strerror(errno));
	if (tcgetattr(terminal->in, &modes) == 0)
		tcsetattr(terminal->slave, TCSANOW, &modes);
	terminal_resize(terminal);
	return 0;
}

int terminal_open(struct terminal *terminal, enum ask ask, uid_t owner, struct error *err)
{
	bool reads = isatty(STDIN_FILENO), writes = isatty(STDOUT_FILENO);

	*terminal = (struct terminal){ .in = -1, .out = -1, .master = -1, .slave = -1 };
	if (ask == ASK_NONE || (ask == ASK_AUTO && !reads && !isatty(STDERR_FILENO)))
		return 0;
	if (reads && writes) {
		terminal->in = STDIN_FILENO;
		terminal->out = STDOUT_FILENO;
		return terminal_is_ours(terminal) ? pty_open(terminal, owner, err) : 0;
	}
	terminal->in = terminal->out = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (terminal->in < 0 && ask == ASK_TTY)
		return error_set(
			err, -ENOTTY,
			"--ask tty: there is no terminal; leave it out, and answer with \"cgwarden approve\"");
	return 0;
}

static void terminal_make_raw(struct terminal *terminal)
{
	struct termios modes;

	if (terminal->raw || tcgetattr(terminal->in, &terminal->cooked) < 0)
		return;
	modes = terminal->cooked;
	cfmakeraw(&modes);
	terminal->raw = tcsetattr(terminal->in, TCSADRAIN, &modes) == 0;
	terminal_resize(terminal);
}

void terminal_cook(struct terminal *terminal)
{
	if (terminal->raw && terminal_is_ours(terminal))
		tcsetattr(terminal->in, TCSADRAIN, &terminal->cooked);
	terminal->raw = false;
}

/* Someone who shares the terminal may have made it non-blocking. */
static void terminal_send(const struct terminal *terminal, const char *bytes, size_t len)
{
	struct pollfd room = { .fd = terminal->out, .events = POLLOUT };

	for (size_t done = 0; done < len;) {
		ssize_t wrote = write(terminal->out, bytes + done, len - done);

		if (wrote >= 0)
			done += wrote;
		else if (errno == EAGAIN)
			poll(&room, 1, -1);
		else if (errno != EINTR)
			return;
	}
}

void terminal_write(const struct terminal *terminal, const struct buf *text)
{
	terminal_send(terminal, text->data, text->len);
}

static bool output_copy(struct terminal *terminal)
{
	char bytes[CHUNK];
	ssize_t got = read(terminal->master, bytes, sizeof(bytes));

	if (got <= 0)
		return false;
	screen_feed(&terminal->screen, bytes, got);
	terminal_send(terminal, bytes, got);
	return true;
}

static void output_drain(struct terminal *terminal)
{
	for (int i = 0; terminal->master >= 0 && !terminal->lent && i < DRAIN_CHUNKS; i++)
		if (!output_copy(terminal))
			return;
}

/* Closing the master passes the hang-up on. */
static void terminal_hang_up(struct terminal *terminal)
{
	close_auto(&terminal->master);
	close_auto(&terminal->slave);
	terminal->in = terminal->out = terminal->master = terminal->slave = -1;
	terminal->raw = terminal->lent = false;
}

int64_t terminal_prepare(struct terminal *terminal, struct pollfd fds[TERMINAL_POLL_COUNT])
{
	bool wanted = terminal->master >= 0 || terminal->listening;
	bool ours = wanted && terminal_is_ours(terminal);
	int64_t now = clock_monotonic_ns();

	if (ours)
		terminal_make_raw(terminal);
	else
		terminal_cook(terminal);
	if (terminal->resize_at && now >= terminal->resize_at)
		terminal_resize(terminal);
	fds[0] = (struct pollfd){ .fd = ours ? terminal->in : -1 };
	fds[0].events = terminal->typed.len < CHUNK || terminal->listening ? POLLIN : 0;
	fds[1] = (struct pollfd){ .fd = terminal->lent ? -1 : terminal->master };
	fds[1].events = POLLIN | (terminal->typed.len ? POLLOUT : 0);
	/* No signal says that a running job was brought to the foreground. */
	return wanted && !ours ? now + BACKGROUND_CHECK_NS : terminal->resize_at;
}

void terminal_pump(struct terminal *terminal, const struct pollfd fds[TERMINAL_POLL_COUNT],
		   struct buf *keys)
{
	ssize_t got;

	if (fds[1].revents & POLLIN)
		output_copy(terminal);
	if (fds[0].revents) {
		got = read(terminal->in, buf_reserve(keys, CHUNK), CHUNK);
		if (got > 0)
			buf_truncate(keys, keys->len + got);
		else if (!got || (errno != EAGAIN && errno != EINTR))
			terminal_hang_up(terminal);
	}
	if (terminal->master < 0 || terminal->lent)
		return;
	if (terminal->typed.len < SCREEN_REPLAY_MAX)
		buf_add(&terminal->typed, keys->data, keys->len);
	got = terminal->typed.len ?
		      write(terminal->master, terminal->typed.data, terminal->typed.len) :
		      0;
	if (got > 0)
		buf_drop(&terminal->typed, got);
}

void terminal_lend(struct terminal *terminal)
{
	AUTO(buf_free) struct buf out = { 0 };

	terminal_make_raw(terminal);
	output_drain(terminal);
	screen_lend(&terminal->screen, &out);
	terminal_write(terminal, &out);
	tcflush(terminal->in, TCIFLUSH);
	terminal->lent = true;
}

void terminal_restore(struct terminal *terminal)
{
	AUTO(buf_free) struct buf out = { 0 };

	if (!terminal->lent)
		return;
	terminal->lent = false;
	/* Programs draw afresh only for a size that differs. */
	if (!screen_restore(&terminal->screen, &out)) {
		pty_size(terminal, 1);
		terminal->resize_at = clock_monotonic_ns() + REDRAW_NS;
	}
	terminal_write(terminal, &out);
	if (terminal->master < 0)
		terminal_cook(terminal);
}

bool terminal_is_full_screen(const struct terminal *terminal)
{
	struct termios modes;

	if (tcgetattr(STDERR_FILENO, &modes) < 0)
		return false;
	if (terminal->lent || terminal->screen.alternate || terminal->screen.state != ESCAPE_NONE)
		return true;
	if (terminal->slave < 0)
		return !(modes.c_lflag & ICANON);
	/* A shell's line editor, unlike a raw-mode program, leaves the signal keys on. */
	return tcgetattr(terminal->slave, &modes) == 0 && !(modes.c_lflag & ISIG);
}

void terminal_say(struct terminal *terminal, const char *text)
{
	output_drain(terminal);
	log_line("%s", text);
	if (terminal->raw && isatty(STDERR_FILENO))
		fd_write_all(STDERR_FILENO, "\r", 1);
}

void terminal_close(struct terminal *terminal)
{
	AUTO(buf_free) struct buf out = { 0 };

	terminal_restore(terminal);
	output_drain(terminal);
	screen_release(&terminal->screen, &out);
	terminal_write(terminal, &out);
	terminal_cook(terminal);
	terminal_hang_up(terminal);
	screen_free(&terminal->screen);
	buf_free(&terminal->typed);
}
