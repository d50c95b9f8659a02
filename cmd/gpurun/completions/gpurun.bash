# bash completion for gpurun

_gpurun_after() {
	case $1 in
	@CASES@
	esac
}

_gpurun() {
	local current=${COMP_WORDS[COMP_CWORD]} words_after='' i word option=''
	for ((i = 1; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		# bash splits --ids=uuid and 0:1 into three words.
		if [[ $word == [=:] ]]; then
			option=${option:-$word}
		elif [[ $option ]]; then
			option=''
		elif [[ $word == -- ]]; then
			((i++))
			break
		elif [[ ' @VALUED@ ' == *" $word "* ]]; then
			option=$word
		elif [[ $word != -* ]]; then
			break
		fi
	done

	if ((i == 1 && COMP_CWORD > 1)) && [[ ' @SUBCOMMANDS@ ' == *" ${COMP_WORDS[1]} "* ]]; then
		_gpurun_after "${COMP_WORDS[1]}"
	elif [[ $option == --report ]]; then
		compopt -o default
	elif [[ $option ]]; then
		_gpurun_after "$option"
		current=${current#=}
	elif ((i == COMP_CWORD)) && [[ $current == -* ]]; then
		words_after='@OPTIONS@'
	else
		((COMP_CWORD == 1)) && words_after='@SUBCOMMANDS@'
		if declare -F _command_offset >/dev/null; then
			_command_offset "$i"
		elif ((i == COMP_CWORD)); then
			mapfile -t COMPREPLY < <(compgen -c -- "$current")
		else
			compopt -o default
		fi
	fi
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$words_after" -- "$current")
}

complete -F _gpurun gpurun
