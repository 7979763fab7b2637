package upstream

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"navrad/internal/config"
)

// inherited are the variables that every command gets from the daemon.
var inherited = []string{"PATH", "HOME", "LANG", "TMPDIR"}

// target is a server's config, with what it takes from variables and files.
type target struct {
	config.Upstream
	environ map[string]string // the whole environment of a command
	key     string            // the bearer token for a URL
}

// resolve returns every target, even beside an error.
func resolve(servers []config.Upstream, getenv func(string) string) ([]target, error) {
	var targets []target
	servers, _, err := config.ExpandUpstreams(servers, getenv)
	errs := []error{err}
	for _, u := range servers {
		t := target{Upstream: u, environ: map[string]string{}}
		for _, name := range inherited {
			if value := getenv(name); value != "" {
				t.environ[name] = value
			}
		}
		maps.Copy(t.environ, u.Env)
		for _, name := range u.PassEnv {
			t.environ[name] = getenv(name)
			if t.environ[name] == "" {
				errs = append(errs, fmt.Errorf(
					"upstream %s: $%s is not set: set it for navrad, or remove it from pass_env", u.Name, name))
			}
		}
		var err error
		t.key, err = (config.Key{Credential: u.APIKeyCredential, File: u.APIKeyFile, Env: u.APIKeyEnv}).Read(getenv)
		if err != nil {
			errs = append(errs, fmt.Errorf("upstream %s: %w", u.Name, err))
		}
		targets = append(targets, t)
	}
	return targets, errors.Join(errs...)
}

func (t target) timeout() time.Duration { return time.Duration(t.TimeoutSecs) * time.Second }

func (t target) header() http.Header {
	header := http.Header{}
	for name, value := range t.Headers {
		header.Set(name, value)
	}
	if t.key != "" {
		header.Set("Authorization", "Bearer "+t.key)
	}
	return header
}

// program finds the command on the PATH that it will itself be given.
func (t target) program() (string, error) {
	name := t.Command[0]
	if strings.Contains(name, "/") {
		if _, err := exec.LookPath(name); err != nil {
			return "", fmt.Errorf("its command cannot be run: %w", err)
		}
		return name, nil
	}
	for _, dir := range filepath.SplitList(t.environ["PATH"]) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("its command %s is not on PATH: install it, or give its full path", name)
}
