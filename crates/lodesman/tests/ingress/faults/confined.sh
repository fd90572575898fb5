# Runs the shell commands in `$LAUNCH`, for which "$@" is `$LODESMAN ingress` with its arguments.
set -e -- "$LODESMAN" ingress "$@"
eval "$LAUNCH"
