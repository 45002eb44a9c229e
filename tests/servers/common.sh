# shellcheck shell=bash
# What the server scripts share. Each defines fetch, prepare, launch and ready, and calls main:
#
#   SERVER fetch        downloads it, if need be
#   SERVER start DIR    starts it on free loopback ports with its data in DIR, waits until it is
#                       ready, and prints its addresses as JSON; a second start keeps both
#   SERVER stop DIR     kills it without warning
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${CGWARDEN_TEST_CACHE:-$HOME/.cache/cgwarden-tests}
export here cache

free_ports() {
	python3 -c 'import socket, sys
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]))]
print(*(s.getsockname()[1] for s in sockets))' "$1"
}

listening() {
	(: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

running() {
	[ -f pid ] && grep -qsF "$PWD/" "/proc/$(cat pid)/cmdline"
}

start() {
	fetch
	[ -f addresses.json ] || prepare
	: >log
	launch </dev/null >log 2>&1 &
	echo $! >pid
	until ready; do
		if ! kill -0 $! 2>/dev/null || [ $SECONDS -gt 600 ]; then
			stop
			tail -n 40 log >&2
			exit 1
		fi
		sleep 0.2
	done
	cat addresses.json
}

stop() {
	if running; then
		kill -KILL "$(cat pid)"
		# Its ports and locks are free only when the last thread has gone.
		while [ "$(find "/proc/$(cat pid)/task" -mindepth 1 -maxdepth 1 2>/dev/null | wc -l)" -gt 1 ] || running; do
			sleep 0.05
		done
	fi
	rm -f pid
}

main() {
	case "${1:-}:${2:+dir}" in
	fetch:) fetch ;;
	start:dir) mkdir -p "$2" && cd -P "$2" && start ;;
	stop:dir) cd -P "$2" && stop ;;
	*) echo "usage: $0 fetch | start DIR | stop DIR" >&2 && exit 2 ;;
	esac
}
