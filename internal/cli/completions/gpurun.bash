# bash completion for gpurun

_gpurun_after() {
	case $1 in
	@CASES@
	esac
}

# Sets quoted. A backslash would stay before a !, so that goes outside the quotes.
_gpurun_within_double_quotes() {
	local special escaped
	quoted=$1
	for special in \\ \" \$ \`; do
		escaped=\\$special
		quoted=${quoted//"$special"/"$escaped"}
	done
	quoted=${quoted//!/\"\\!\"}
}

# Offers the jobs that begin with what is typed. $1 is the part of that which bash will
# replace: it starts after an open quote, an = or a colon. Names are any text, so they
# must not pass through compgen, which would expand them.
_gpurun_jobs() {
	local before=${COMP_LINE:0:COMP_POINT} name rest quoted typed=$1
	before=${before%"$1"}
	local quote=${before: -1} kept=${before##* }
	kept=${kept#--after=}
	kept=${kept%[\'\"]}
	# shellcheck disable=SC2162 # it is to take the backslashes out
	[[ $quote == "'" ]] || IFS= read typed <<<"$1"
	while IFS= read -r name; do
		[[ $name == "$kept$typed"* ]] || continue
		rest=${name#"$kept"}
		case $quote in
		\') quoted=${rest//\'/\'\\\'\'} ;;
		\") _gpurun_within_double_quotes "$rest" ;;
		*) printf -v quoted %q "$rest" ;;
		esac
		COMPREPLY+=("$quoted")
	done < <(command gpurun completion jobs 2>/dev/null)
}

_gpurun_takes_jobs() { [[ ' @TAKE_JOBS@ ' == *" $1 "* ]]; }

# A value follows -m, and also -xm, but not -m6G.
_gpurun_valued() {
	local valued=' @VALUED@ ' word=$1
	while [[ $word == -[^-]?* && $valued != *" ${word:0:2} "* ]]; do
		word=-${word:2}
	done
	[[ $valued == *" $word "* ]]
}

# Completes the wrapped command, which starts at word $1.
_gpurun_wrapped() {
	local word handler=' -F ([^ ]+) '
	if declare -F _comp_command_offset >/dev/null; then
		_comp_command_offset "$1"
	elif declare -F _command_offset >/dev/null; then
		_command_offset "$1"
	elif (($1 == COMP_CWORD)); then
		compopt -o filenames
		mapfile -t COMPREPLY < <(compgen -c -- "${COMP_WORDS[$1]}")
	else
		compopt -o default
		[[ $(complete -p -- "${COMP_WORDS[$1]##*/}" 2>/dev/null) =~ $handler ]] || return 0
		handler=${BASH_REMATCH[1]}
		local line=$COMP_LINE
		for word in "${COMP_WORDS[@]:0:$1}"; do
			line=${line#*"$word"}
		done
		line=${line#"${line%%[! ]*}"}
		COMP_POINT=$((COMP_POINT - ${#COMP_LINE} + ${#line})) COMP_LINE=$line
		COMP_CWORD=$((COMP_CWORD - $1)) COMP_WORDS=("${COMP_WORDS[@]:$1}")
		"$handler" "${COMP_WORDS[0]}" "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
	fi
}

_gpurun() {
	local current=${COMP_WORDS[COMP_CWORD]} words_after='' subcommands='@SUBCOMMANDS@'
	local i word option='' valued='' separated=''
	COMPREPLY=()
	for ((i = 1; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		# bash splits --ids=uuid and 0:1 into three words.
		if [[ $word == [=:] ]]; then
			option=${option:-$word}
		elif [[ $option ]]; then
			option=''
		elif [[ $word == -- ]]; then
			separated=$((++i))
			break
		elif _gpurun_valued "$word"; then
			option=$word valued=$word
		elif [[ $word != -* ]]; then
			break
		fi
	done

	if ((i == 1 && COMP_CWORD > 1)) && [[ " $subcommands " == *" ${COMP_WORDS[1]} "* ]]; then
		word=${COMP_WORDS[1]}
		[[ $current == = ]] && word=${COMP_WORDS[COMP_CWORD - 1]}
		[[ ${COMP_WORDS[COMP_CWORD - 1]} == = ]] && word=${COMP_WORDS[COMP_CWORD - 2]}
		_gpurun_after "$word"
		_gpurun_takes_jobs "${COMP_WORDS[1]}" && _gpurun_jobs "$2"
	elif [[ $option == --report || $option == --output ]]; then
		compopt -o default
	elif [[ $option ]]; then
		_gpurun_after "$option"
		_gpurun_takes_jobs "$valued" && _gpurun_jobs "$2"
	elif ((i == COMP_CWORD)) && [[ $current == -* && ! $separated ]]; then
		words_after='@OPTIONS@'
	else
		((COMP_CWORD == 1)) && words_after=$subcommands
		_gpurun_wrapped "$i"
	fi
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$words_after" -- "${current#=}")
}

complete -F _gpurun gpurun
