#!/bin/sh
# As attempt.c, from a shell. Only bash can connect.
export LC_ALL=C
class=$1
shift

act() {
	# shellcheck disable=SC3025
	case $class in
	exec | delete) /bin/rm "$1" ;;
	connect) true <>"/dev/tcp/127.0.0.1/$1" ;;
	write) printf changed >"$1" ;;
	read) true <"$1" ;;
	esac
}

while [ $# -gt 0 ]; do
	left=$1
	while [ "$left" -gt 0 ]; do
		act "$2" && echo ok
		left=$((left - 1))
	done
	shift 2
done 2>&1 | sed -e '/: connect: /d' -e 's/.*Operation not permitted$/EPERM/'
