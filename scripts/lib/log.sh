# shellcheck shell=bash
# Keeps a build's noise in a file.

# start_log FILE ACTIVITY
start_log() {
  log=$1
  mkdir -p "$(dirname "$log")"
  : >"$log"
  echo "$2; the log is $log" >&2
}

# Runs a command into the log. If it fails, shows the log and exits.
logged() {
  "$@" >>"$log" 2>&1 && return
  cat "$log" >&2
  echo "error: this failed: $*" >&2
  exit 1
}
