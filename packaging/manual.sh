#!/usr/bin/env bash
# manual.sh FILE prints the Markdown reference as a manual page.
. packaging/lib.sh

md2man=$(tool github.com/cpuguy83/go-md2man/v2@v2.0.7 go-md2man)
{
	cat <<-EOF
		# GPURUN 1 "$(date -u -d "@$(release_time)" +%F)" "gpurun $VERSION" "User Commands"

		## NAME

		gpurun - run a job on the freest GPU, and verify that its memory came back

	EOF
	awk -f packaging/manual.awk "$1"
} | "$md2man" | sed -f packaging/manual.sed
