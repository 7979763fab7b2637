// Package kubetest gives a test a real API server and etcd of its own, on
// loopback. There is no scheduler, controller or kubelet: a test plays those.
// A test that cannot have them is skipped, or under CI=true fails.
package kubetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"navrad/internal/test/podmantest"
	"navrad/internal/test/poll"
	"navrad/internal/test/ports"
	"navrad/internal/text/clip"
)

// Server is a control plane, which ends with the test that started it.
type Server struct {
	// Admin is the path of a kubeconfig that may do anything.
	Admin string

	// Manifests is the path of deploy/kubernetes.
	Manifests string

	// Kill ends the API server with SIGKILL, and waits for it. etcd lives on.
	Kill func()

	owner                testing.TB
	bin, dir, port, etcd string
	adminToken           string
}

// Start starts a control plane, installing it first if need be, and waits until it is ready.
func Start(t testing.TB) *Server {
	t.Helper()
	podmantest.SkipIfShort(t, "it needs Kubernetes")
	module, err := output(exec.Command("go", "env", "GOMOD"))
	must(t, err)
	root := filepath.Dir(module)
	bin, err := output(exec.Command(filepath.Join(root, "scripts", "kubernetes"), "install"))
	if err != nil {
		podmantest.Missing(t, "Kubernetes is not installed: "+err.Error())
	}
	s := &Server{
		Manifests: filepath.Join(root, "deploy", "kubernetes"),
		owner:     t, bin: bin, dir: t.TempDir(), adminToken: rand.Text(),
		port: fmt.Sprint(ports.Reserve(t)), etcd: fmt.Sprint("http://127.0.0.1:", ports.Reserve(t)),
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	must(t, err)
	must(t, os.WriteFile(s.path("accounts.key"),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600))
	must(t, os.WriteFile(s.path("tokens.csv"), []byte(s.adminToken+",admin,admin,system:masters\n"), 0o600))
	s.Admin = s.Kubeconfig(t, s.adminToken)

	peer := fmt.Sprint("http://127.0.0.1:", ports.Reserve(t))
	s.spawn("etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=100",
		"--listen-client-urls="+s.etcd, "--advertise-client-urls="+s.etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	s.Restart(t)
	return s
}

// Restart starts the API server after Kill, at the same address, and waits until it is ready.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	var exited <-chan struct{}
	s.Kill, exited = s.spawn("kube-apiserver", "--etcd-servers="+s.etcd,
		"--watch-cache=false", // it needs a later etcd
		"--bind-address=127.0.0.1", "--secure-port="+s.port, "--cert-dir=.",
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--authorization-mode=RBAC", "--token-auth-file=tokens.csv", "--allow-privileged",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--service-account-issuer=https://127.0.0.1",
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key")
	giveUp := time.After(poll.Patience)
	for !s.ready() {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-exited:
		case <-giveUp:
		}
		log, _ := os.ReadFile(s.path("log"))
		t.Fatalf("the API server did not become ready:\n%s", clip.Tail(string(log), 4<<10))
	}
}

func (s *Server) ready() bool {
	config := &rest.Config{Host: s.url(), BearerToken: s.adminToken, Timeout: 5 * time.Second}
	config.CAData, _ = os.ReadFile(s.path("apiserver.crt")) // once the server has written it
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return false
	}
	resp, err := client.Get(s.url() + "/readyz")
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// spawn runs a program until kill is called, or the server's test or its process ends.
func (s *Server) spawn(program string, args ...string) (kill func(), exited <-chan struct{}) {
	log, err := os.OpenFile(s.path("log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(s.owner, err)
	defer log.Close()
	cmd := s.command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(s.owner, cmd.Start())
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(done)
	}()
	kill = func() {
		_ = cmd.Process.Kill()
		<-done
	}
	s.owner.Cleanup(kill)
	return kill, done
}

// command sees none of the user's settings.
func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir, "KUBECONFIG=" + s.Admin}
	return cmd
}

// Kubectl runs kubectl as the administrator, and returns its stdout.
func (s *Server) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	out, err := output(s.command("kubectl", args...))
	must(t, err)
	return out
}

// Deploy applies the shipped manifests, which must raise no warning. It returns
// the path of a kubeconfig with the rights of navrad's service account alone.
func (s *Server) Deploy(t testing.TB) string {
	t.Helper()
	s.Kubectl(t, "apply", "--kustomize", s.Manifests, "--server-side", "--warnings-as-errors")
	s.Kubectl(t, "create", "serviceaccount", "default", "--namespace=navra-agents") // as a controller would
	return s.Kubeconfig(t, s.Kubectl(t, "create", "token", "navrad", "--namespace=navra"))
}

// Kubeconfig returns the path of a kubeconfig that presents a token. Its one
// context is named test.
func (s *Server) Kubeconfig(t testing.TB, token string) string {
	t.Helper()
	path := s.path("kubeconfig-" + rand.Text())
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"test": {Server: s.url(), CertificateAuthority: s.path("apiserver.crt")},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path))
	return path
}

func (s *Server) url() string { return "https://127.0.0.1:" + s.port }

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
