# Holds a stopping server while it has requests. It is inside the pod templates of revision 2,
# so a change outside comments needs a new revision. No dollar sign is followed by a brace, for Flux.
#
# drain.go sets: port, and socket, the same in hex; url; gauges and counters, as patterns;
# models, the path that lists them, if there are several; lazy, true if gauges may be missing while idle.

connections() { grep -hsE ":$socket [0-9A-F]+:[0-9A-F]{4} 01 " /proc/net/tcp /proc/net/tcp6; }

# llama.cpp wants its key for metrics too.
api_key() {
  for file in /proc/[0-9]*/cmdline; do
    arguments=$(tr '\0' '\n' 2>/dev/null <"$file")
    printf '%s\n' "$arguments" | grep -qx "$port" || continue
    printf '%s\n' "$arguments" | sed -n '/^--api[-_]key$/{n;p;}'
    printf '%s\n' "$arguments" | sed -n '/^--api[-_]key[-_]file$/{n;p;}' | while read -r keys; do grep -v '^#' "$keys"; done
  done
  printf '%s\n' "$LLAMA_API_KEY"
}

get() {
  if command -v curl >/dev/null; then
    curl -q -fsg -m 5 -H "Authorization: Bearer $key" "$url$1"
  else
    timeout 5 wget -qO- --header "Authorization: Bearer $key" "$url$1"
  fi
}

metrics() {
  [ -n "$models" ] || { get /metrics; return; }
  list=$(get "$models") || return 1
  case $list in *'"value":"loading"'*) return 1 ;; esac
  printf '%s\n' "$list" | awk '{gsub(/"id":"/, "\n")} 1' | grep '"value":"loaded"' | sed 's/".*//; s/ /%20/g' |
    while read -r model; do get "/metrics?autoload=false&model=$model" || exit 1; done
}

# quiet_work prints the server's figures if it has no request, and no bytes wait in a connection.
quiet_work() {
  text=$(metrics 2>/dev/null) || return 1
  work=$(printf '%s\n' "$text" | grep -E "^($gauges|$counters)[{ ]") || [ "$lazy" = true ] || return 1
  ! printf '%s\n' "$work" | grep -E "^($gauges)[{ ]" | grep -qvE ' 0(\.0*)?$' || return 1
  ! connections | grep -qv ' 01 00000000:00000000 ' || return 1
  printf '%s\n' "$work"
}

unset http_proxy HTTP_PROXY all_proxy ALL_PROXY
key=$(api_key | grep . | head -n 1 | cut -d, -f1 | tr -d '\r')
# A server that cannot be asked is held until its last connection has closed.
before=busy
while connections | grep -q .; do
  now=$(quiet_work) || now=busy
  # Counters that stand still show that no request came and went in between.
  [ "$now" = busy ] || [ "$now" != "$before" ] || break
  before=$now
  sleep 1
done
