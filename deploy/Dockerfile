# From the top of the checkout: docker build -f deploy/Dockerfile -t wavesmith .

FROM rust:1.95-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends llvm-22-dev libpolly-22-dev libzstd-dev zlib1g-dev
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked -p wavesmith \
    && mkdir /programs \
    && find target/release -maxdepth 1 -type f -executable -exec cp -t /programs {} +

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libstdc++6 libzstd1 zlib1g \
    && rm -r /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /var/cache/wavesmith
COPY --from=build /programs /usr/local/bin
COPY deploy/config/node.toml /etc/wavesmith/node.toml
USER 65532:65532
WORKDIR /etc/wavesmith
ENV WAVESMITH_CACHE_DIR=/var/cache/wavesmith WAVESMITH_DRIVERS_DIR=/var/lib/wavesmith/drivers
VOLUME /var/cache/wavesmith
EXPOSE 7878 9464
ENTRYPOINT ["wavesmith"]
CMD ["serve", "--config", "node.toml"]
