# From the repository's root: docker build -f deploy/Dockerfile -t trimtab .
FROM rust:1-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p trimtab --no-default-features \
    && install -D target/release/trimtab /out/trimtab \
    && ln -s trimtab /out/kube-controller-manager

FROM scratch
# Under the name kube-controller-manager too, which is the one that kubeadm's static pod runs.
COPY --from=build /out /usr/local/bin
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["trimtab"]
