# The downloader of render revision 1, which is inside its pod templates. It is frozen:
# any change outside comments restarts those pods. Fixes go into script/.
# Kubernetes halves a doubled dollar sign, so there is none here.
#
#   FETCH_KIND      http, hub, s3, or verify to hash a mounted file
#   FETCH_ROOT      the URL's origin, ORG/REPO or the bucket
#   FETCH_REVISION  Hub revision, URL-escaped
#   FETCH_PREFIX    URL-escaped folder below the root, ending in a slash
#   FETCH_FOLDER    the same folder unescaped, where it is to be listed
#   FETCH_QUERY     query of an http source
#   FETCH_FILES     lines of "SHA256 ESCAPED-PATH LOCAL-NAME", with - for no digest;
#                   if empty, all files of the folder
#   FETCH_DIR       where the files go
#   FETCH_SEED      the source's unpinned folder; it and its pinned twins may hold a copy
#   FETCH_RENAMED   set if a copy may lie there under any *.gguf name
#   FETCH_REFRESH   set to ask the source whether a cached file changed
#   FETCH_KEEP      if set, the folders to spare when a full cache is cleared
#   FETCH_HINT      what to do about a wrong digest
#   FETCH_ATTEMPTS  attempts without progress before giving up (6)
#   FETCH_REPORT    where a failure is recorded (/dev/termination-log)
#
# The last line of a failure is "Reason: text". Exit 3 means that a retry will not help.
set -u
umask 002
state=$FETCH_DIR/.llmkube
revision=${FETCH_REVISION:-main}
name=weights

fail() {
  printf '%s: %s\n' "$1" "$2" | tee "${FETCH_REPORT:-/dev/termination-log}" 2>/dev/null
  [ "$1" != SourceUnreachable ] || exit 1
  exit 3
}
say() { printf '%s\n' "$*"; }
size_of() { stat -Lc %s "$1" 2>/dev/null || echo 0; }
digest_of() { sha256sum <"$1" | cut -c1-64; }
# Secrets made with echo end in a newline.
clean() { printf %s "$1" | tr -d '\r\n'; }
option() { printf '%s = "%s"\n' "$1" "$(clean "$2" | sed 's/[\\"]/\\&/g')"; }
# S3 signatures want unreserved characters as they are.
escape() { printf %s "$1" | od -An -v -tu1 | awk '{for (i = 1; i <= NF; i++) {c = sprintf("%c", $i); printf "%s", ($i < 128 && c ~ "[A-Za-z0-9._~/-]") ? c : sprintf("%%%02X", $i)}}'; }
# header NAME prints the value from the last hop that sent it.
header() { tr -d '\r' <"$state/headers" | grep -i "^$1:" | tail -n 1 | sed 's/^[^:]*: *//'; }
last_hop() { tr -d '\r' <"$state/headers" | awk -v h="$1:" '/^HTTP\// {v = ""} tolower($1) == h {sub(/^[^:]*: */, ""); v = $0} END {print v}'; }

# request URL CURL-ARGUMENT... sets status and code. The URL and the credentials
# go through standard input, out of sight of ps; curl keeps them from other hosts.
request() {
  url=$1
  shift
  : >"$state/headers"
  status=$({
    option url "$url"
    case $FETCH_KIND in
    hub) [ -z "${HF_TOKEN:-}" ] || option header "Authorization: Bearer $HF_TOKEN" ;;
    s3) [ -z "${AWS_ACCESS_KEY_ID:-}" ] || {
      option aws-sigv4 "aws:amz:$region:s3"
      option user "$AWS_ACCESS_KEY_ID:${AWS_SECRET_ACCESS_KEY:-}"
      [ -z "${AWS_SESSION_TOKEN:-}" ] || option header "x-amz-security-token: $AWS_SESSION_TOKEN"
    } ;;
    esac
  } | curl -q -K - -fsSLg --proto-redir =http,https --connect-timeout 20 --speed-limit 1 --speed-time 60 \
    -D "$state/headers" -w '%{http_code}' "$@" 2>"$state/error")
  code=$?
  [ "$code" = 0 ]
}

url_of() {
  case $FETCH_KIND in
  hub) say "$endpoint/$FETCH_ROOT/resolve/$revision/${FETCH_PREFIX:-}$1" ;;
  s3) say "$endpoint/$FETCH_ROOT/${FETCH_PREFIX:-}$1" ;;
  *) say "$FETCH_ROOT/${FETCH_PREFIX:-}$1${FETCH_QUERY:+?$FETCH_QUERY}" ;;
  esac
}

# version_seen prints what identifies the content in the last answer.
version_seen() {
  seen=$(header x-linked-etag)
  [ -n "$seen" ] || seen=$(last_hop etag)
  [ -n "$seen" ] || seen=$(last_hop last-modified)
  say "$seen"
}

# retry_later ends the script on a refusal, and otherwise waits for the next attempt.
retry_later() {
  case $FETCH_KIND.$status in
  hub.40[13]) fail SourceForbidden "$status from the source for $name; check HF_TOKEN in the Model's sourceSecretRef, the repository's name, and that its licence is accepted" ;;
  *.40[137]) fail SourceForbidden "$status from the source for $name; check the Model's credentials" ;;
  *.408 | *.429) ;;
  *.4??) fail SourceNotFound "$status from the source for $name; check the Model's source, revision and files" ;;
  esac
  reason=$(tail -n 1 "$state/error" | sed 's|://[^/ ]*@|://|')
  case $code in 60 | 77) fail SourceForbidden "the source's certificate is not trusted; set downloads.caBundle in the config file" ;; esac
  failures=$((failures + 1))
  [ "$failures" -lt "${FETCH_ATTEMPTS:-6}" ] || fail SourceUnreachable "$name: ${reason:-the source gave no answer}"
  pause=$(header ratelimit | sed -n 's/.*t=\([0-9]\{1,3\}\).*/\1/p')
  [ "$status" = 429 ] && [ -n "$pause" ] || pause=$((failures * failures))
  say "retrying $name in ${pause}s: $reason"
  sleep "$pause"
}

# make_room removes other versions from a cache that this service has to itself.
make_room() {
  freed=
  for old in "${FETCH_DIR%/*}"/*; do
    case " ${FETCH_KEEP:-} " in "  " | *" ${old##*/} "*) continue ;; esac
    [ -d "$old/.llmkube" ] && rm -rf "$old" && freed=1 && say "removed $old to make room"
  done
  [ -n "$freed" ] || fail CacheFull "no room for $name; raise modelCache.size, or free space on the cache"
}

report_progress() {
  while sleep 2; do
    say "progress $(size_of "$part") $(($(last_hop content-length) + offset)) $name"
  done
}

# transfer completes the partial file.
transfer() {
  failures=0
  while :; do
    offset=$(size_of "$part")
    set -- -o "$part"
    if [ "$offset" != 0 ]; then
      set -- "$@" -C "$offset"
      [ ! -s "$part.tag" ] || set -- "$@" -H "If-Range: $(cat "$part.tag")"
      resumed=1
    fi
    say "$slot" >"$state/current"
    report_progress 9>&- &
    reporter=$!
    request "$(url_of "$remote")" "$@"
    kill "$reporter" 2>/dev/null
    remember_tag
    if [ "$status" = 416 ] && [ "$(last_hop content-range)" = "bytes */$offset" ]; then
      return
    elif [ "$status" = 416 ] || [ "$code" = 33 ]; then
      say "the source cannot resume $name; starting again"
      rm -f "$part" "$part.tag"
      resumed=
      [ "$offset" != 0 ] || retry_later
      restarts=$((restarts + 1))
      [ "$restarts" -lt 6 ] || fail SourceUnreachable "$name: the source keeps breaking off, and cannot resume"
    elif [ "$code" = 0 ]; then
      return
    elif [ "$code" = 23 ]; then
      make_room
    else
      [ "$(size_of "$part")" -le "$offset" ] || failures=0
      retry_later
    fi
  done
}

# remember_tag keeps the validator of the transfer that ran last, in this process or a killed one.
remember_tag() {
  [ -s "$state/current" ] || return 0
  if grep -qE '^HTTP/[0-9.]+ 20[06]' "$state/headers"; then
    tag=$(last_hop etag)
    case $tag in "" | W/*) tag=$(last_hop last-modified) ;; esac
    printf %s "$tag" >"$state/$(cat "$state/current").part.tag"
  fi
  rm -f "$state/current"
}

# mark records a file as whole: format 1 is its size, digest and version.
mark() { say "$(size_of "$target") $1 $2" >"$marker.new" && mv "$marker.new" "$marker"; }

download() {
  if [ -s "$part.bad" ]; then
    read -r bad_digest bad_version <"$part.bad"
    # Fetching the same wrong bytes on every restart would help nobody.
    request "$(url_of "$remote")" -I -o /dev/null
    [ -z "$bad_version" ] || [ "$(version_seen)" != "$bad_version" ] || wrong_digest "$bad_digest"
  fi
  say "downloading $name"
  restarts=0 resumed=
  transfer
  case $name.$(last_hop content-type) in
  *.html.*) ;;
  *.text/html*) rm -f "$part" && fail SourceNotFound "the source sent a web page in place of $name; use a direct link" ;;
  esac
  version=$(version_seen)
  expected=$digest
  if [ "$FETCH_KIND" = hub ]; then
    # All files come from one commit, and the Hub knows the digest of large ones.
    commit=$(header x-repo-commit | grep -xE '[0-9a-f]{40}') && revision=$commit
    [ "$expected" != - ] || expected=$(header x-linked-etag | tr -d '"' | grep -xE '[0-9a-f]{64}') || expected=-
  fi
  if [ "$expected" != - ]; then
    say "verifying $name"
    actual=$(digest_of "$part")
    if [ "$actual" != "$expected" ]; then
      rm -f "$part" "$part.tag"
      [ -z "$resumed" ] || { download; return; }
      [ "$digest" = - ] && fail SourceUnreachable "$name arrived damaged"
      say "$actual $version" >"$part.bad"
      wrong_digest "$actual"
    fi
  fi
  sync "$part" 2>/dev/null
  rm -f "$marker" "$part.tag" "$part.bad"
  mv "$part" "$target" && mark "$expected" "$version" || fail CacheFull "cannot store $name"
}

wrong_digest() { fail ChecksumMismatch "$name has SHA-256 $1, not $digest; ${FETCH_HINT:-correct sha256 or the source}"; }

# is_whole FILE judges a copy that may come from another tool or another pin.
is_whole() {
  known_size='' known_digest=- known_version=
  record=${1%"$2"}.llmkube/$(say "$2" | tr / %).v1
  [ ! -f "$record" ] || read -r known_size known_digest known_version <"$record"
  [ "$known_size" = "$(size_of "$1")" ] || known_size='' known_digest=- known_version=
  if [ "$digest" != - ]; then
    [ "$known_digest" != - ] || { say "verifying $name" && known_digest=$(digest_of "$1"); }
    [ "$known_digest" = "$digest" ]
  elif [ -n "$known_size" ] && [ -z "${FETCH_REFRESH:-}" ]; then
    return 0
  elif request "$(url_of "$remote")" -I -o /dev/null; then
    length=$(last_hop content-length)
    [ -z "$length" ] || [ "$length" = "$(size_of "$1")" ] || return 1
    [ -z "$known_version" ] || [ "$known_version" = "$(version_seen)" ] || return 1
    known_version=$(version_seen)
  else
    say "the source does not answer; using the cached $name"
    # Without a record, the next start checks again.
    [ -n "$known_size" ] || known_digest=
    [ -s "$1" ] && { [ -n "$known_size" ] || [ ! -f "$record" ]; }
  fi
}

# reuse DIR NAME takes that copy, if it is whole.
reuse() {
  [ -f "$1/$2" ] && is_whole "$1/$2" "$2" || return 1
  if [ "$1/$2" != "$target" ]; then
    rm -f "$part"
    { ln "$1/$2" "$part" 2>/dev/null || cp "$1/$2" "$part"; } && mv "$part" "$target" || return 1
  fi
  if [ -n "$known_digest" ] && [ "$(cat "$marker" 2>/dev/null)" != "$(size_of "$target") $known_digest $known_version" ]; then
    mark "$known_digest" "$known_version"
  fi
  siblings=$1
  say "cached $name"
}

fetch() {
  target=$FETCH_DIR/$name
  slot=$(say "$name" | tr / %)
  marker=$state/$slot.v1 part=$state/$slot.part
  mkdir -p "${target%/*}"
  reuse "$FETCH_DIR" "$name" && return
  # A file with no digest of its own may only come from where the pinned one was found.
  if [ "$digest" = - ]; then set -- "$siblings"; else set -- "$FETCH_SEED" "$FETCH_SEED"-*; fi
  for folder; do
    [ "$folder" = "$FETCH_DIR" ] || ! reuse "$folder" "$name" || return 0
    [ -n "${FETCH_RENAMED:-}" ] || continue
    for copy in "$folder"/*.gguf; do
      [ "${copy##*/}" = "$name" ] || ! reuse "$folder" "${copy##*/}" || return 0
    done
  done
  download
}

# list_folder prints the lines of FETCH_FILES for a whole folder or repository.
list_folder() {
  listing=$state/listing.v1
  if [ ! -s "$listing" ] || [ -n "${FETCH_REFRESH:-}" ]; then
    case $FETCH_KIND in
    hub) set -- "$endpoint/api/models/$FETCH_ROOT/revision/$revision" '"rfilename": *"[^"]*' '.*"' ;;
    *) set -- "$endpoint/$FETCH_ROOT?list-type=2&prefix=$(say "${FETCH_PREFIX:-}" | sed 's|/|%2F|g')" '<Key>[^<]*' '<Key>' ;;
    esac
    failures=0
    until request "$1" -o "$listing.raw" || [ -s "$listing" ]; do retry_later; done
    if [ "$code" = 0 ]; then
      ! grep -q '<IsTruncated>true' "$listing.raw" || fail SourceNotFound "the folder holds over 1000 files; list the model's files"
      grep -o "$2" "$listing.raw" | sed "s/$3//; s/&amp;/\\&/g" >"$listing.new" && mv "$listing.new" "$listing"
    fi
  fi
  files=$(while IFS= read -r file; do
    below=${file#"${FETCH_FOLDER:-}"}
    [ "${FETCH_FOLDER:-}$below" = "$file" ] || continue
    case /$below in */ | */.* | *//*) ;; *) say "- $(escape "$below") $below" ;; esac
  done <"$listing")
  [ -n "$files" ] || { rm -f "$listing"; fail SourceNotFound "the source holds no files; check the Model's source"; }
}

verify() {
  [ -r "$FETCH_DIR/$name" ] || fail SourceNotFound "$name is missing or unreadable; check the Model's source and the file's permissions"
  say "verifying $name"
  actual=$(digest_of "$FETCH_DIR/$name")
  [ "$actual" = "$digest" ] || wrong_digest "$actual"
}

main() {
  files=${FETCH_FILES:-} siblings=$FETCH_DIR step=verify
  if [ "$FETCH_KIND" != verify ]; then
    step=fetch region=$(clean "${AWS_REGION:-us-east-1}")
    case $FETCH_KIND in
    s3) endpoint=$(clean "${AWS_ENDPOINT_URL:-https://s3.$region.amazonaws.com}") ;;
    *) endpoint=$(clean "${HF_ENDPOINT:-https://huggingface.co}") ;;
    esac
    endpoint=${endpoint%/}
    mkdir -p "$state" "$FETCH_SEED" 2>/dev/null && touch "$state/lock" 2>/dev/null ||
      fail CacheUnwritable "cannot write to the cache as user $(id -u); make the volume writable for the pod's fsGroup"
    exec 9>>"$state/lock"
    flock -n 9 || { say "waiting for another pod's download" && flock 9; }
    remember_tag
    [ -n "$files" ] || list_folder
  fi
  say "$files" | while read -r digest remote name; do "$step" </dev/null; done
  result=$?
  # The headers may hold signed links.
  [ "$step" = verify ] || rm -f "$state/headers" "$state/error"
  return "$result"
}

# A shell handles no signal while a command runs in the foreground.
trap 'exit 143' TERM INT
main &
wait "$!"
