package images

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"navrad/internal/config"
	"navrad/internal/test/podmantest"
)

// serveRegistry serves the one image base:1, which holds the file /pulled.
func serveRegistry(t *testing.T) *httptest.Server {
	t.Helper()
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	must(t, w.AddFS(fstest.MapFS{"pulled": {Mode: 0o644}}))
	must(t, w.Close())

	mux := http.NewServeMux()
	serve := func(path, kind, body string) {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", kind)
			fmt.Fprint(w, body)
		})
	}
	digest := func(body string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(body))) }
	blob := func(kind, body string) string {
		serve("/v2/base/blobs/"+digest(body), "application/octet-stream", body)
		return fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`,
			kind, digest(body), len(body))
	}
	settings := fmt.Sprintf(`{"os": "linux", "architecture": %q, "config": {"Env": ["FROM=registry"]}, "history": [{}],
		"rootfs": {"type": "layers", "diff_ids": [%q]}}`, runtime.GOARCH, digest(layer.String()))
	serve("/v2/{$}", "application/json", "{}")
	serve("/v2/base/manifests/1", "application/vnd.oci.image.manifest.v1+json",
		fmt.Sprintf(`{"schemaVersion": 2, "config": %s, "layers": [%s]}`,
			blob("config.v1+json", settings), blob("layer.v1.tar", layer.String())))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

func TestImagesArePulledAndBuiltInTheDaemonsPodman(t *testing.T) {
	service := podmantest.Start(t)
	registry := serveRegistry(t)
	address := registry.Listener.Addr().String()
	write(t, service.Dir, map[string]string{
		"home/.config/containers/registries.conf": fmt.Sprintf("[[registry]]\nlocation = %q\ninsecure = true\n", address),
	})
	cfg, err := config.Parse(fmt.Appendf(nil, "server.podman_socket = %q", service.Socket), t.TempDir(), env(t.TempDir()))
	must(t, err)
	fetch := func(found Found, err error) error {
		must(t, err)
		var out strings.Builder
		if err := found.Fetch(t.Context(), cfg, service.Env, &out); err != nil {
			return fmt.Errorf("%w\n%s", err, &out)
		}
		return nil
	}
	wantVariable := func(image, variable string) {
		t.Helper()
		if got := service.Run(t, "inspect", "--format={{.Config.Env}}", image); !strings.Contains(got, variable) {
			t.Errorf("%s has %s", image, got)
		}
	}

	must(t, fetch(FromRegistry(address+"/base:1")))
	wantVariable(address+"/base:1", "FROM=registry")
	if err := fetch(FromRegistry(address + "/absent:1")); err == nil || !strings.Contains(err.Error(), "could not pull") {
		t.Errorf("an absent image gave %v", err)
	}
	registry.Close()
	must(t, fetch(FromRegistry(address+"/base:1"))) // Podman has it

	project := write(t, t.TempDir(), map[string]string{
		"ci/Dockerfile": "FROM " + address +
			"/base:1 AS dev\nARG V\nENV BUILT=$V\nCOPY copied /\nFROM scratch\nCOPY absent /",
		"copied":             "",
		".devcontainer.json": `{"build": {"dockerfile": "ci/Dockerfile", "args": {"V": "a,b"}, "target": "dev"}}`,
	})
	found, err := FromDevcontainer("my app", project, project+"/.devcontainer.json")
	must(t, fetch(found, err))
	wantVariable(found.Image.Image, "BUILT=a,b")
}

func TestABuildIsNotShownAProxysPassword(t *testing.T) {
	for proxy, hidden := range map[string]bool{"http://me:secret@127.0.0.1:3128": true, "http://127.0.0.1:3128": false} {
		if args := (Build{}).args("tag", []string{"https_proxy=" + proxy}); slices.Contains(args, "--http-proxy=false") != hidden {
			t.Errorf("%s: got %q", proxy, args)
		}
	}
}
