# The first needs Go and a shell. The second needs a /tmp, and certificates for TLS.
ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=gcr.io/distroless/static-debian13:nonroot

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH
# The workspace puts ScyllaDB's fork in place of gocql.
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOWORK=/src/scylladb.work CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -ldflags=-s -o /out/winnow ./cmd/winnow
# The final image has no shell to make this in.
RUN mkdir /out/data

FROM $BASE_IMAGE
COPY --from=build /out/winnow /usr/local/bin/winnow
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /out/data /data
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["winnow"]
