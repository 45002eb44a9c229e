# From the top of the checkout: docker build -f contrib/docker/Dockerfile -t cgwarden .
# The tests' container engines have no network, so this file has never been built.
FROM debian:12 AS build
WORKDIR /src
COPY debian debian
RUN apt-get update && apt-get build-dep -y --no-install-recommends .
COPY . .
RUN make clean && make -j"$(nproc)" deb

FROM debian:12-slim
COPY --from=build /src/build/cgwarden_*.deb /tmp/
RUN apt-get update && \
    apt-get install -y --no-install-recommends ca-certificates systemd-standalone-sysusers \
        /tmp/cgwarden_*.deb && \
    rm -rf /tmp/cgwarden_*.deb /var/lib/apt/lists/*
ENTRYPOINT ["cgwarden"]
CMD ["daemon"]
