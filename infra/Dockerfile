# From the repository's root: docker build -f infra/Dockerfile -t coroner .
FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && strip target/release/coroner

FROM debian:bookworm-slim
# git mirrors and pushes. bubblewrap runs a fix's checks, where the runtime allows user namespaces.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates git openssh-client tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/coroner coroner \
    && git config --system safe.directory '*'
COPY --from=build /source/target/release/coroner /usr/local/bin/
USER 10001
ENV CORONER_DATA_DIR=/var/lib/coroner CORONER_SERVER_LISTEN=0.0.0.0:8080
VOLUME /var/lib/coroner
EXPOSE 8080
ENTRYPOINT ["coroner"]
CMD ["serve"]
