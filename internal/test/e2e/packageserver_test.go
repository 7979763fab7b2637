package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"navrad/internal/test/podmantest"
)

func zipOf(t *testing.T, files map[string]string) string {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for name, text := range files {
		file, err := w.Create(name)
		must(t, err)
		fmt.Fprint(file, text)
	}
	must(t, w.Close())
	return packed.String()
}

func tarballOf(t *testing.T, files map[string]string) string {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	w := tar.NewWriter(compressed)
	for name, text := range files {
		must(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}))
		fmt.Fprint(w, text)
	}
	must(t, cmp.Or(w.Close(), compressed.Close()))
	return packed.String()
}

// servePackages serves on loopback a package named greeting, whose word is "hello", to Go, pip, npm
// and Cargo. It returns its URL.
func servePackages(t *testing.T) string {
	served := map[string]string{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, ok := served[r.URL.Path]; ok {
			fmt.Fprint(w, content)
		} else {
			http.NotFound(w, r)
		}
	}))
	url := "http://" + server.Listener.Addr().String()

	const module = "example.test/greeting"
	served["/go/"+module+"/@v/v1.0.0.info"] = `{"Version": "v1.0.0"}`
	served["/go/"+module+"/@v/v1.0.0.mod"] = "module " + module + "\n"
	served["/go/"+module+"/@v/v1.0.0.zip"] = zipOf(t, map[string]string{
		module + "@v1.0.0/greeting.go": "package greeting\n\nconst Word = \"hello\"\n",
	})

	served["/npm/greeting"] = fmt.Sprintf(`{"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions":
		{"1.0.0": {"name": "greeting", "version": "1.0.0", "dist": {"tarball": "%s/npm/greeting.tgz"}}}}`, url)
	served["/npm/greeting.tgz"] = tarballOf(t, map[string]string{
		"package/package.json": `{"name": "greeting", "version": "1.0.0"}`, "package/index.js": `exports.word = "hello"`,
	})

	crate := tarballOf(t, map[string]string{
		"greeting-1.0.0/Cargo.toml": "[package]\nname = 'greeting'\nversion = '1.0.0'\nedition = '2021'\n",
		"greeting-1.0.0/src/lib.rs": `pub const WORD: &str = "hello";`,
	})
	served["/cargo/config.json"] = fmt.Sprintf(`{"dl": "%s/crates"}`, url)
	served["/crates/greeting/1.0.0/download"] = crate
	served["/cargo/gr/ee/greeting"] = fmt.Sprintf(
		`{"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate)))

	wheels := testWheels(t)
	wheels["greeting-1.0-py3-none-any.whl"] = zipOf(t, map[string]string{
		"greeting.py":                     `WORD = "hello"`,
		"greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
		"greeting-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"greeting-1.0.dist-info/RECORD":   "",
	})
	for file, content := range wheels {
		name, _, _ := strings.Cut(strings.ToLower(file), "-")
		served["/wheels/"+file] = content
		served["/pypi/"+strings.ReplaceAll(name,
			"_", "-")+"/"] = fmt.Sprintf(`<html><a href="/wheels/%s">%[1]s</a></html>`, file)
	}
	server.Start()
	t.Cleanup(server.Close)
	return url
}

// wheelsDir has pytest and a build backend, once .ci/run has downloaded them.
var wheelsDir = filepath.Join(cmp.Or(os.Getenv("NAVRA_CACHE"), "../../../.cache"), "wheels")

func testWheels(t *testing.T) map[string]string {
	wheels := map[string]string{}
	found, _ := filepath.Glob(filepath.Join(wheelsDir, "*.whl"))
	for _, path := range found {
		content, err := os.ReadFile(path)
		must(t, err)
		wheels[filepath.Base(path)] = string(content)
	}
	return wheels
}

func requireWheels(t *testing.T) {
	if len(testWheels(t)) == 0 {
		podmantest.Missing(t, "it needs: python3 -m pip download --dest .cache/wheels pytest flit_core")
	}
}
