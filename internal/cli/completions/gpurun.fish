# fish completion for gpurun

function __gpurun_after --argument-names word current
	switch $word
	@CASES@
	case '--report' '--output'; __fish_complete_path "$current"
	end
	if contains -- $word @TAKE_JOBS@
		command gpurun completion jobs 2>/dev/null
	end
end

# A value follows -m, and also -xm, but not -m6G.
function __gpurun_valued --argument-names word
	set -l valued @VALUED@
	while string match -qr -- '^-[^-].' $word; and not contains -- (string sub -l 2 -- $word) $valued
		set word -(string sub -s 3 -- $word)
	end
	contains -- $word $valued
end

# Completes the value in --option=value.
function __gpurun_attached --argument-names current
	string match -q -- '--*=*' $current; or return
	set -l parts (string split -m 1 = -- $current)
	string join \n -- $parts[1]=(__gpurun_after $parts)
	return 0
end

function __gpurun_complete
	set -l words (commandline -opc)[2..-1]
	set -l current (commandline -ct)
	set -l option
	if contains -- "$words[1]" @SUBCOMMANDS@
		__gpurun_attached "$current"; or __gpurun_after $words[1]
		return
	end
	set -q words[1]; or printf '%s\n' @SUBCOMMANDS@
	while test "$option" != --; and string match -q -- '-*' "$words[1]"
		set option $words[1]
		set -e words[1]
		__gpurun_valued $option; or continue
		if not set -q words[1]
			__gpurun_after $option "$current"
			return
		end
		set -e words[1]
	end
	if not set -q words[1]; and test "$option" != --; and string match -q -- '-*' "$current"
		__gpurun_attached "$current"; or printf '%s\n' @OPTIONS@
	else
		complete -C (string join ' ' -- (string escape -- $words) "$current")
	end
end

complete -c gpurun -f -a '(__gpurun_complete)'
