FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /grainmill ./cmd/grainmill

# Debian, not an empty image: a plugin that was built with cgo needs its C library.
FROM debian:13-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/grainmill grainmill \
    && install -d -o grainmill -g grainmill -m 700 /var/lib/grainmill
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /grainmill /usr/local/bin/grainmill
USER 10001:10001
# The default data directory, ./grainmill-data, is then inside the volume.
WORKDIR /var/lib/grainmill
VOLUME /var/lib/grainmill
EXPOSE 5056 5057 5058
ENTRYPOINT ["grainmill"]
CMD ["serve"]
