package podman

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"

	"go.uber.org/zap"
)

// These agree with the Containerfile.
const (
	agentFile  = "navra-agent"
	agentID    = 65532
	agentUser  = "65532:65532"
	imageLabel = "navra.image=agent"
)

// BuildImage makes the image called name, which holds the statically linked
// agentBinary and nothing else. It needs no registry.
func (e *Engine) BuildImage(ctx context.Context, name, agentBinary string) error {
	layer, err := agentLayer(agentBinary)
	if err != nil {
		return fmt.Errorf("build image %s: %w; make the agent with `make build` (CGO_ENABLED=0)", name, err)
	}
	err = e.api.call(ctx, request{
		method: http.MethodPost, path: "/images/import", body: layer,
		header: http.Header{"Content-Type": {"application/x-tar"}},
		query: url.Values{
			"reference": {name},
			"changes":   {`ENTRYPOINT ["/` + agentFile + `"]`, "USER " + agentUser, "LABEL " + imageLabel},
		},
	}, nil)
	if err != nil {
		return fmt.Errorf("build image %s: %w", name, err)
	}
	// This takes the agent images that have lost their name. One that a container
	// still uses stays until a later build.
	if err := e.api.call(ctx, request{method: http.MethodPost, path: "/images/prune", query: labelled(imageLabel)}, nil); err != nil {
		e.log.Warn("could not remove earlier agent images", zap.Error(err))
	}
	return nil
}

// agentLayer returns a tar archive of the binary alone.
func agentLayer(path string) (*bytes.Buffer, error) {
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return nil, fmt.Errorf("%s is not a Linux program: %w", path, err)
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, fmt.Errorf("%s is dynamically linked, and the image has no libraries", path)
	}
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	if err := w.WriteHeader(&tar.Header{Name: agentFile, Mode: 0o555, Size: int64(len(binary))}); err != nil {
		return nil, err
	}
	_, err = w.Write(binary)
	return &layer, errors.Join(err, w.Close())
}

func (e *Engine) checkImage(ctx context.Context, name string) error {
	switch err := e.api.call(ctx, request{method: http.MethodGet, path: "/images/%s/exists", name: name}, nil); {
	case isNotFound(err):
		return missingImage(name, buildAgentImage)
	case err != nil:
		return fmt.Errorf("look for image %s: %w", name, err)
	}
	return nil
}

const buildAgentImage = "run `navrad image build`"

func missingImage(name, fix string) error {
	return fmt.Errorf("image %s is not in Podman's storage, and none is ever pulled: %s", name, fix)
}
