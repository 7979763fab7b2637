# With no target, this is the agent's image, the same as `navrad image build` makes.
# It needs no registry:
#   make build && podman build -t navra-agent:latest .
#
# OpenShell needs a shell beside the agent, and so a base image:
#   podman build --target openshell -t navra-agent-openshell:latest .
ARG BASE=debian:stable-slim

FROM ${BASE} AS openshell
USER 0:0
# Gateways before 0.1 need these three programs. A base that has them needs no network.
RUN command -v bash && command -v ip && command -v nsenter || { \
        apt-get update && \
        apt-get install -y --no-install-recommends bash iproute2 nftables util-linux && \
        rm -rf /var/lib/apt/lists/*; }
RUN mkdir -p /opt /sandbox /workspace && chown 65532:65532 /sandbox /workspace
COPY --chmod=0555 bin/navra-agent /usr/local/bin/navra-agent
USER 65532:65532

FROM scratch
COPY --chmod=0555 bin/navra-agent /navra-agent
LABEL navra.image=agent
USER 65532:65532
ENTRYPOINT ["/navra-agent"]
