# docker build --build-arg VERSION="$(git describe --tags --always)" -t flightlake .
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN packaging/build "$VERSION" /out/program && mkdir /out/data

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/program/flightlake /usr/local/bin/
COPY --from=build /out/program/licenses /usr/share/doc/flightlake
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
WORKDIR /data
# The default warehouse is then /data/warehouse, and that on S3 keeps its cache in the volume too.
ENV HOME=/data TMPDIR=/data FLIGHTLAKE_LISTEN=0.0.0.0:32010 FLIGHTLAKE_HTTP=0.0.0.0:8181
VOLUME /data
EXPOSE 32010 8181
HEALTHCHECK --interval=10s --start-period=10s CMD ["flightlake", "health"]
ENTRYPOINT ["flightlake"]
CMD ["serve"]
