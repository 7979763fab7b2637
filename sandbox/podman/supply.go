package podman

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"navrad/sandbox"
)

// An image has no hosts file of its own, and Podman's would list the host's.
const (
	hostsFile = "hosts"
	hosts     = "127.0.0.1 localhost\n::1 localhost\n"
)

// supply fills AgentDir with what another image needs. The agent comes from the
// agent's image, so that every sandbox runs the one that was probed.
func (d *Driver) supply(ctx context.Context) (err error) {
	dir := d.options.AgentDir
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout) // as in startContainer
	defer cancel()
	config := d.containerSpec(sandbox.Spec{Attempt: "supply", Lifetime: probeLifetime})
	defer func() { err = errors.Join(err, d.api.remove(context.WithoutCancel(ctx), config.Name)) }()
	if err := d.create(ctx, config); err != nil {
		return err
	}
	resp, err := d.api.send(ctx, request{
		method: http.MethodGet, path: "/containers/%s/archive", name: config.Name, query: url.Values{"path": {"/" + agentFile}},
	})
	if err != nil {
		return fmt.Errorf("%w; run `navrad image build`", err)
	}
	defer resp.Body.Close()
	archive := tar.NewReader(resp.Body)
	if _, err := archive.Next(); err != nil {
		return err
	}
	return errors.Join(
		replace(filepath.Join(dir, agentFile), archive, 0o555),
		replace(filepath.Join(dir, hostsFile), strings.NewReader(hosts), 0o444))
}

// replace leaves the old file to the containers that use it.
func replace(path string, content io.Reader, mode fs.FileMode) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(mode), file.Close())
}
