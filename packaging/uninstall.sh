#!/usr/bin/env bash
# uninstall.sh DIR removes what stage.sh put under DIR.
set -euo pipefail

rm -f "$1"/{bin/gpurun,lib/tmpfiles.d/gpurun.conf,lib/systemd/system/gpurun-metrics.{service,timer}} \
	"$1"/share/{man/man1/gpurun.1,doc/gpurun/{LICENSE,NOTICES},gpurun/{check.py,train.{py,sh},slurm/{prolog,epilog},prometheus/{write-metrics,alerts.yml}}} \
	"$1"/share/{bash-completion/completions/gpurun,zsh/site-functions/_gpurun,fish/vendor_completions.d/gpurun.fish}
for page in docs/*; do
	rm -f "$1/share/doc/gpurun/${page#docs/}"
done
for dir in "$1"/share/{gpurun/{slurm,prometheus},gpurun,doc/gpurun}; do
	[[ ! -d $dir ]] || rmdir --ignore-fail-on-non-empty "$dir"
done
