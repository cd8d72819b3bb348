FROM golang:1.26.8-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/belay ./cmd/belay \
 && for arch in amd64 arm64; do CGO_ENABLED=0 GOARCH=$arch go build -trimpath -ldflags=-s -o /out/belay-supervisor-linux-$arch ./cmd/belay-supervisor; done

# Commands in the sandbox see this image's programs. Add the toolchains that your tasks need.
FROM debian:12.12-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git openssh-client \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home belay \
 && install -d -o belay -m 700 /var/lib/belay-home
COPY --from=build /out/ /usr/local/bin/
USER belay
ENV BELAY_HOME=/var/lib/belay-home
ENTRYPOINT ["belay"]
