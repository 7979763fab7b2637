# The agent's image, the same as `navrad image build` makes. It needs no registry:
#   make build && podman build -t navra-agent:latest .
FROM scratch
COPY --chmod=0555 bin/navra-agent /navra-agent
LABEL navra.image=agent
USER 65532:65532
ENTRYPOINT ["/navra-agent"]
