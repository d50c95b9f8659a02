# dist.sh runs nfpm in a folder where stage.sh has filled usr/.
name: gpurun
arch: ${ARCH}
version: ${VERSION}
section: utils
priority: optional
maintainer: The gpurun authors
license: Apache-2.0
description: |-
  Run a job on the freest GPU and clean up after it
  gpurun picks an NVIDIA GPU for a command, ends all of the command's
  processes when it ends, and verifies that the GPU memory came back.

scripts:
  postinstall: postinstall.sh
  postremove: postremove.sh

overrides:
  deb:
    depends: ["libc6 (>= ${GLIBC})"]
  rpm:
    depends: ["glibc >= ${GLIBC}"]

# Every dpkg and rpm can unpack gzip.
deb:
  compression: gzip
rpm:
  compression: gzip
  buildhost: localhost

contents:
  - {src: usr/bin/gpurun, dst: /usr/bin/}
  - {src: usr/lib/tmpfiles.d/gpurun.conf, dst: /usr/lib/tmpfiles.d/}
  - {src: usr/lib/systemd/system/gpurun-metrics.service, dst: /usr/lib/systemd/system/}
  - {src: usr/lib/systemd/system/gpurun-metrics.timer, dst: /usr/lib/systemd/system/}
  - {src: usr/share/gpurun, dst: /usr/share/gpurun, type: tree}
  - {src: usr/share/man/man1/gpurun.1.gz, dst: /usr/share/man/man1/}
  - {src: usr/share/bash-completion/completions/gpurun, dst: /usr/share/bash-completion/completions/}
  - {src: usr/share/fish/vendor_completions.d/gpurun.fish, dst: /usr/share/fish/vendor_completions.d/}
  - {src: usr/share/zsh/site-functions/_gpurun, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: usr/share/zsh/site-functions/_gpurun, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: usr/share/doc/gpurun, dst: /usr/share/doc/gpurun, type: tree}
  - {src: usr/share/doc/gpurun/LICENSE, dst: /usr/share/doc/gpurun/copyright, packager: deb}
