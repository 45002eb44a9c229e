# Completion for cgwarden. The binary finds the candidates; its first line says what they are.
_cgwarden() {
	local current=${COMP_WORDS[COMP_CWORD]} lines words=() index
	# bash splits --name=value into three words.
	[ "$current" != = ] || current=
	for ((index = 1; index < COMP_CWORD; index++)); do
		[ "${COMP_WORDS[index]}" = = ] || words+=("${COMP_WORDS[index]}")
	done
	mapfile -t lines < <("${COMP_WORDS[0]}" complete -- "${words[@]}" "$current" 2>/dev/null)
	COMPREPLY=("${lines[@]:1}")
	COMPREPLY=("${COMPREPLY[@]%%$'\t'*}")
	case ${lines[0]-} in
	files) compopt -o default ;;
	folders) compopt -o dirnames ;;
	programs) mapfile -t COMPREPLY < <(compgen -c -- "$current") ;;
	users) mapfile -t COMPREPLY < <(compgen -u -- "$current") ;;
	esac
}
complete -F _cgwarden cgwarden
