# Installing, starting and stopping, shared by .ci/run and .ci/server.
#
# A server is a folder under servers/ with two files:
#   run        becomes the server on 127.0.0.1, with its state in the folder $1
#   recipe.sh  sets variable (the prefix of its _ADDR and _IMAGE), port and perhaps
#              run_env, and defines install_to HOME and perhaps image_from HOME and
#              more_env HOME
# Callers set state, the folder for logs, pids and data, and may set enter, the command
# that runs another inside their network namespace.

ci=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${WINNOW_CI_CACHE:-/var/cache/winnow-ci}
enter=()
mkdir -p "$cache"

die() {
  echo "$*" >&2
  exit 1
}

# Installing

# locked NAME COMMAND... waits for any other run that holds NAME.
locked() { (flock 9 && "${@:2}" 9>&-) 9>"$cache/$1.lock"; }

apt_install() {
  apt_has "$@" || locked apt apt_fetch "$@"
}

apt_has() {
  [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u) == installed ]]
}

apt_fetch() {
  apt_has "$@" && return
  export DEBIAN_FRONTEND=noninteractive
  dpkg --configure -a || true # finishes an install that was cut short
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"
}

# conda_install PREFIX PACKAGE...
conda_install() { locked conda micromamba create -q -y -p "$1" --override-channels -c conda-forge "${@:2}"; }

# venv_install FOLDER REQUIREMENTS, which pins every package
venv_install() {
  python3 -m venv "$1"
  "$1/bin/pip" install -q --no-deps -r "$2"
}

# install_jars HOME fills HOME/lib from HOME/pom.xml, and links Java 17 as HOME/jre.
install_jars() {
  apt_install openjdk-17-jre-headless maven
  locked maven mvn -B -q -f "$1/pom.xml" org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$1/lib" -Dmaven.artifact.threads=16
  ln -s "/usr/lib/jvm/java-17-openjdk-$(dpkg --print-architecture)" "$1/jre"
}

# once FOLDER COMMAND... runs COMMAND on an empty FOLDER, unless it has succeeded there before.
once() (
  exec 8>"$1.lock"
  flock 8
  [[ -e $1/.installed ]] && exit
  rm -rf "$1"
  mkdir "$1"
  "${@:2}" 8>&-
  touch "$1/.installed"
)

# Servers

# with_recipe NAME COMMAND runs COMMAND with the recipe loaded, and name and home set.
# A changed recipe gets a new home, so no run replaces files that another is using.
with_recipe() (
  name=$1
  [[ -f $ci/servers/$name/recipe.sh ]] || die "no server named '$name'; there are: $(all_servers)"
  home=$cache/$name-$(cat "$ci/servers/$name"/* | sha256sum | cut -c1-8)
  run_env=()
  source "$ci/servers/$name/recipe.sh"
  "$2"
)

all_servers() { (cd "$ci/servers" && echo *); }

server_install() { once "$home" server_unpack; }

server_unpack() {
  cp "$ci/servers/$name"/* "$home"
  install_to "$home"
}

server_start() {
  alive "$state/$name.pid" && return
  listening "$port" && die "cannot start $name: port $port is in use"
  rm -rf "${state:?}/$name"
  spawn "$name" env "${run_env[@]}" "$home/run" "$state/$name"
  await "$name" listening "$port"
}

server_env() {
  echo "export ${variable}_ADDR=127.0.0.1:$port"
  if declare -F more_env >/dev/null; then more_env "$home"; fi
}

# server_image builds the server's image, if it has one, and prints the variable that names it.
server_image() {
  declare -F image_from >/dev/null || return 0
  local state=$state/$name-image
  mkdir -p "$state/root"
  mkdir -p -m 1777 "$state/root/tmp"
  image_from "$home" >&2
  echo "export ${variable}_IMAGE=local/$name:test"
}

# import_image HOME [docker import flags] makes an image of HOME, a shell, the libraries
# that they load and whatever is in $state/root. No registry is involved.
import_image() {
  local programs=(/bin/{sh,cat,mkdir,sleep}) libraries
  libraries=$(find -L "${programs[@]}" "$1" -type f \( -path '*/bin/*' -o -name libjvm.so -o -name libzip.so \) -exec ldd {} + 2>/dev/null |
    awk '$3 ~ /^\// { print $3 } $1 ~ /^\/.*ld-/ { print $1 }' | grep -v -e /jvm/ -e "^$1" | sort -u || true)
  # shellcheck disable=SC2086 # one library a word
  tar -c -h --hard-dereference --ignore-failed-read --exclude={jmods,src.zip,man,docs,legal,'classes*.jsa'} \
    -C "$state/root" . "$1" "${programs[@]}" $libraries /lib/*/lib{dl.so.2,pthread.so.0,rt.so.1} 2>/dev/null |
    docker import -c "CMD [\"$1/run\", \"/tmp/state\"]" "${@:2}" - "local/$name:test"
}

listening() { "${enter[@]}" bash -c "exec 3<>/dev/tcp/127.0.0.1/$1" 2>/dev/null; }

# Processes

# identity PID prints the pid and its start time, which tells it from a later process
# with the same pid. It prints nothing for one that has ended.
identity() {
  sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk -v pid="$1" '$1 != "Z" { print pid, $20 }' || true
}

# alive PIDFILE
alive() {
  local pid started
  [[ -s $1 ]] && read -r pid started <"$1" && [[ $(identity "$pid") == "$pid $started" ]]
}

# spawn NAME COMMAND... starts COMMAND in a session of its own, and records it in $state/NAME.pid.
spawn() {
  setsid "${enter[@]}" "${@:2}" >"$state/$1.log" 2>&1 </dev/null &
  identity $! >"$state/$1.pid"
  disown
}

# await NAME COMMAND... waits until COMMAND succeeds, for as long as NAME runs.
await() {
  local deadline=$((SECONDS + 240))
  until "${@:2}"; do
    if ! alive "$state/$1.pid" || ((SECONDS > deadline)); then
      tail -n 30 "$state/$1.log" >&2
      die "$1 did not come up"
    fi
    sleep 0.5
  done
}

# stop PIDFILE [SIGNAL] ends a spawned process and its group: at once, or 20 s after SIGNAL at the latest.
stop() {
  local pid deadline=$((SECONDS + 20))
  if alive "$1"; then
    read -r pid _ <"$1"
    if [[ -n ${2:-} ]]; then
      kill "-$2" "$pid" || true
      while alive "$1" && ((SECONDS < deadline)); do sleep 0.1; done
    fi
    kill -KILL -- "-$pid" 2>/dev/null || true
    while alive "$1"; do sleep 0.1; done
  fi
  rm -f "$1"
}
