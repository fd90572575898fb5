FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends libcap2-bin
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --release --locked --package lodesman \
 && bash xtask/image-root.sh target/release/lodesman /image \
 && install -D --mode=644 LICENSE /image/usr/share/doc/lodesman/LICENSE \
 && cp --parents /usr/share/doc/libc6/copyright /usr/share/doc/libgcc-s1/copyright \
      /usr/share/doc/ca-certificates/copyright /image

# The binary, the C library and the root certificates: no shell and no package manager.
FROM scratch
COPY --from=build /image /
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 80 443 10254
ENTRYPOINT ["/usr/local/bin/lodesman"]
CMD ["ingress"]
