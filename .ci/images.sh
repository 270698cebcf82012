# Stand-ins for the Dockerfile's two base images, made of this machine's files, since no
# registry can be reached. They need the sandbox's engine.

# base_images imports both, and has the tests use them.
base_images() {
  go_image
  mkdir -p -m 1777 "$state/base-image/tmp"
  tar -c -C "$state/base-image" . | docker import -c 'ENV PATH=/usr/local/bin' - local/base:test
  # Debian's client has BuildKit in it. A newer one on the PATH would need the plugin buildx.
  echo 'export WINNOW_TEST_DOCKER=/usr/bin/docker WINNOW_TEST_GO_IMAGE=local/go:test WINNOW_TEST_BASE_IMAGE=local/base:test' >"$state/images.env"
}

# go_image makes an image of Go, a shell, and the sources and compiled packages of the command's
# dependencies. All keep their paths, so a build in it compiles only this module.
go_image() {
  local -x CGO_ENABLED=0 GOWORK=$PWD/scylladb.work
  local goroot modules built root=$state/go-image
  goroot=$(go env GOROOT) modules=$(go env GOMODCACHE)
  make build
  mkdir -p -m 1777 "$root/tmp"
  mkdir "$root/cache"

  # The build cache has a file for each compiled package, and a small one that names it by its hash.
  built=$(go list -export -deps -f '{{if not (and .Module .Module.Main)}}{{.Export}}{{end}}' ./cmd/winnow)
  {
    echo "$built"
    grep -rlF --include='*-a' -f <(sed 's|.*/||; s|-d$||' <<<"$built") "$(go env GOCACHE)"
  } | sed "s|^$(go env GOCACHE)/||" | tar -c -C "$(go env GOCACHE)" -T - | tar -x -C "$root/cache"

  # Go looks for a package in every module whose path fits, so each needs at least its folder.
  (cd "$modules" && find . -path ./cache -prune -o -type d -name '*@*' -prune -print) | (mkdir -p "$root$modules" && cd "$_" && xargs mkdir -p)
  {
    go list -deps -f '{{if not (and .Module .Module.Main)}}{{$dir := .Dir}}
      {{range .GoFiles}}{{$dir}}/{{.}} {{end}} {{range .SFiles}}{{$dir}}/{{.}} {{end}} {{range .HFiles}}{{$dir}}/{{.}} {{end}}
      {{range .SysoFiles}}{{$dir}}/{{.}} {{end}} {{range .EmbedFiles}}{{$dir}}/{{.}} {{end}}
      {{with .Module}}{{.Dir}}/go.mod{{end}}{{end}}' ./cmd/winnow
    find "$modules/cache/download" -name '*.mod' -o -name '*.info' -o -name '*.ziphash'
    echo "$goroot"/{VERSION,go.env,bin/go,pkg/include,pkg/tool/*/{asm,compile,link},src/go.mod,src/vendor/modules.txt} /bin/{sh,mkdir}
    ldd /bin/{sh,mkdir} | awk '$3 ~ /^\// { print $3 } $1 ~ /^\/.*ld-/ { print $1 }'
  } | xargs -n 500 printf '%s\n' | sort -u >"$state/go-image.files"
  # A module from before go.mod has none, which is the one file that may be missing.
  tar -c -h --hard-dereference --ignore-failed-read -C "$root" . -T "$state/go-image.files" 2>/dev/null |
    docker import -c "ENV PATH=$goroot/bin:/bin GOMODCACHE=$modules GOCACHE=/cache GOPROXY=off GOTOOLCHAIN=local HOME=/tmp" - local/go:test
}
