#compdef gpurun

_gpurun_after() {
	local words_after=''
	case $1 in
	@CASES@
	esac
	if [[ ' @TAKE_JOBS@ ' == *" $1 "* ]]; then
		compadd -- ${(f)"$(command gpurun completion jobs 2>/dev/null)"}
	fi
	if [[ $1 == --report || $1 == --output ]]; then _files; else compadd -- ${=words_after}; fi
}

# A value follows -m, and also -xm, but not -m6G.
_gpurun_valued() {
	local valued=' @VALUED@ ' word=$1
	while [[ $word == -[^-]?* && $valued != *" ${word:0:2} "* ]]; do
		word=-${word:2}
	done
	[[ $valued == *" $word "* ]]
}

_gpurun() {
	local -a subcommands=(@SUBCOMMANDS@)
	local i=2 separated='' subcommand='' ret=1
	((CURRENT > 2 && ${subcommands[(Ie)$words[2]]})) && subcommand=$words[2]
	while ((i < CURRENT)) && [[ $words[i] == -* && -z $separated ]]; do
		[[ $words[i] == -- ]] && separated=yes
		_gpurun_valued $words[i] && ((i++))
		((i++))
	done

	if [[ -n $subcommand || ($i == $CURRENT && -z $separated) ]] && compset -P 1 '--*='; then
		_gpurun_after ${IPREFIX%=}
	elif [[ -n $subcommand ]]; then
		_gpurun_after $subcommand
	elif ((i > CURRENT)); then
		_gpurun_after $words[CURRENT-1]
	elif ((i == CURRENT)) && [[ $PREFIX == -* && -z $separated ]]; then
		compadd -- @OPTIONS@
	else
		((CURRENT == 2)) && compadd -a subcommands && ret=0
		shift $((i - 1)) words
		((CURRENT -= i - 1))
		_normal && ret=0
		return ret
	fi
}

if [[ $funcstack[1] == _gpurun ]]; then _gpurun "$@"; else compdef _gpurun gpurun; fi
