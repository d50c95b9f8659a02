#compdef gpurun

_gpurun_after() {
	local words_after=''
	case $1 in
	@CASES@
	esac
	compadd -- ${=words_after}
}

_gpurun() {
	local -a valued=(@VALUED@) subcommands=(@SUBCOMMANDS@)
	local i=2
	if ((CURRENT > 2 && ${subcommands[(Ie)$words[2]]})); then
		_gpurun_after $words[2]
		return
	fi
	while ((i < CURRENT)) && [[ $words[i] == -* ]]; do
		[[ $words[i++] == -- ]] && break
		((${valued[(Ie)$words[i-1]]} && i++))
	done
	if ((i > CURRENT)); then
		if [[ $words[CURRENT-1] == --report ]]; then _files; else _gpurun_after $words[CURRENT-1]; fi
	elif ((i == CURRENT)) && [[ $PREFIX == -* ]]; then
		compadd -- @OPTIONS@
	else
		((CURRENT == 2)) && compadd -a subcommands
		shift $((i - 1)) words
		((CURRENT -= i - 1))
		_normal
	fi
}

if [[ $funcstack[1] == _gpurun ]]; then _gpurun "$@"; else compdef _gpurun gpurun; fi
