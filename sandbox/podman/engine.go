// Package podman runs each agent in a container of its own, through the API of
// Podman 4.3 or later, as root or rootless.
package podman

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"
)

// Engine is a connection to a Podman API service.
type Engine struct {
	api     *client
	service *service // nil unless this process started it
	log     *zap.Logger
}

// Connect reaches the Podman service at socket, a path or unix:// URL. With no
// socket it tries the user's own and, failing that, starts a service with a
// socket in runDir, which must be private. That service ends with Close or with
// this process; its containers outlive it.
func Connect(ctx context.Context, socket, runDir string, log *zap.Logger) (*Engine, error) {
	if socket != "" {
		socket = strings.TrimPrefix(socket, "unix://")
		api := newClient(socket)
		if err := api.ping(ctx); err != nil {
			return nil, fmt.Errorf("no usable Podman at %s: %w; start its service "+
				"(`systemctl --user enable --now podman.socket`), or unset podman_socket to have one started", socket, err)
		}
		return &Engine{api: api, log: log}, nil
	}
	api := newClient(ownSocket())
	if api.ping(ctx) == nil {
		return &Engine{api: api, log: log}, nil
	}
	return launch(ctx, runDir, log)
}

// ownSocket is where systemd's podman.socket listens for this user.
func ownSocket() string {
	dir := os.Getenv("XDG_RUNTIME_DIR")
	switch uid := os.Geteuid(); {
	case uid == 0:
		dir = "/run"
	case dir == "":
		dir = fmt.Sprintf("/run/user/%d", uid)
	}
	return filepath.Join(dir, "podman", "podman.sock")
}

// Close ends the service if Connect started it. Remove all sandboxes first.
func (e *Engine) Close() error {
	if e.service == nil {
		return nil
	}
	return e.service.close()
}
