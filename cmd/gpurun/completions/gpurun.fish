# fish completion for gpurun

function __gpurun_after
	switch $argv[1]
	@CASES@
	end
end

function __gpurun_complete
	set -l words (commandline -opc)[2..-1]
	set -l current (commandline -ct)
	if contains -- "$words[1]" @SUBCOMMANDS@
		__gpurun_after $words[1]
		return
	end
	set -q words[1]; or printf '%s\n' @SUBCOMMANDS@
	while string match -q -- '-*' "$words[1]"
		set -l option $words[1]
		set -e words[1]
		test "$option" = --; and break
		contains -- $option @VALUED@; or continue
		if not set -q words[1]
			test $option = --report; and __fish_complete_path "$current"; or __gpurun_after $option
			return
		end
		set -e words[1]
	end
	if not set -q words[1]; and string match -q -- '-*' "$current"
		printf '%s\n' @OPTIONS@
	else
		complete -C (string join ' ' -- (string escape -- $words) "$current")
	end
end

complete -c gpurun -f -a '(__gpurun_complete)'
