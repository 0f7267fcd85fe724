# UNTESTED: this image has never been built. docs/operations.md says how to run it.

FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --profile dist --path host --root /built

FROM debian:trixie-slim
# A tenant's commands can use whatever is installed under /usr, so add your tools here.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group headstall \
    && install -d -m 0700 -o headstall -g headstall /var/lib/headstall
COPY --from=build /built/bin/headstall /usr/local/bin/

USER 10001:10001
ENV HEADSTALL_HOME=/var/lib/headstall
VOLUME /var/lib/headstall
EXPOSE 18790
ENTRYPOINT ["headstall"]
CMD ["serve", "--listen", "0.0.0.0:18790"]
