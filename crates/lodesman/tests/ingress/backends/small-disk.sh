# Runs `$LODESMAN ingress` where a write fails once its file has about a mebibyte.
trap '' XFSZ
ulimit -f 2048
exec "$LODESMAN" ingress "$@"
