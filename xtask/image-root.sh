#!/usr/bin/env bash
# Lays out the image's whole file system: the binary, the libraries that it loads, the public
# root certificates, and /tmp.
# The Dockerfile runs this, and so do the chart's tests, which have no container engine.
set -euo pipefail

readonly binary=${1:?usage: image-root.sh BINARY FOLDER} root=${2:?usage: image-root.sh BINARY FOLDER}

umask 022
install -D --mode=755 "$binary" "$root/usr/local/bin/lodesman"
# A user other than root gets a container's capability only if the binary is marked for it. Pods in
# their node's network need this one for ports 80 and 443.
PATH=$PATH:/usr/sbin setcap cap_net_bind_service=p "$root/usr/local/bin/lodesman"
install -D --mode=644 {,"$root"}/etc/ssl/certs/ca-certificates.crt
install -d --mode=1777 "$root/tmp"
ldd "$binary" | grep -o '/[^ ]*' | while read -r library; do
  install -D --mode=755 "$library" "$root$library"
done
