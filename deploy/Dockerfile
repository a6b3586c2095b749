# From the top of the repository: docker build -f deploy/Dockerfile -t feedwatch .
# Mount a folder that holds feeds.yaml at /feedwatch, and set `web.listen: 0.0.0.0:8080` and `web.password`.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock build.rs README.md ./
COPY benches benches
COPY migrations migrations
COPY src src
COPY templates templates
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home --home-dir /feedwatch feedwatch
COPY --from=build /source/target/release/feedwatch /usr/local/bin/
USER feedwatch
WORKDIR /feedwatch
EXPOSE 8080
ENTRYPOINT ["feedwatch"]
CMD ["run"]
