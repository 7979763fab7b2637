package podman

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/containers/podman/v5/pkg/bindings"

	"navrad/internal/protocol/unixsock"
)

const (
	// callTimeout is generous because Podman queues calls behind its locks.
	callTimeout = time.Minute
	pingTimeout = 15 * time.Second

	// reownTimeout allows for the copy of an image that Podman makes when it first
	// runs it under another mapping of users.
	reownTimeout = 15 * time.Minute
)

// client makes calls to Podman's API, each under a deadline.
type client struct {
	conn    *bindings.Connection
	timeout time.Duration
}

func newClient(socket string) *client {
	transport := unixsock.Transport(socket)
	// A socket-activated service exits when idle, and a POST that meets a
	// connection as it closes cannot safely be sent again.
	transport.DisableKeepAlives = true
	return &client{timeout: callTimeout, conn: &bindings.Connection{
		URI:    &url.URL{Scheme: "unix", Path: socket},
		Client: &http.Client{Transport: sendOnce{transport}},
	}}
}

// sendOnce turns a failure to send into a response whose body fails. DoRequest
// would otherwise send the request twice more, though Podman may have acted on
// it, and would sleep through a cancellation.
type sendOnce struct{ http.RoundTripper }

func (s sendOnce) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := s.RoundTripper.RoundTrip(req)
	if err != nil {
		resp = &http.Response{StatusCode: http.StatusBadGateway, Body: errorBody{err}, Request: req}
	}
	return resp, nil
}

type errorBody struct{ err error }

func (u errorBody) Read([]byte) (int, error) { return 0, u.err }
func (errorBody) Close() error               { return nil }

// request is one call. A %s in path stands for name.
type request struct {
	method, path, name string
	query              url.Values
	header             http.Header
	body               io.Reader
	timeout            time.Duration // for call, in place of the client's
}

// send returns the response to a request that Podman accepted. The caller sets
// the deadline and closes the body.
func (c *client) send(ctx context.Context, r request) (*bindings.APIResponse, error) {
	var names []string
	if r.name != "" {
		names = []string{r.name}
	}
	resp, err := c.conn.DoRequest(ctx, r.body, r.method, r.path, r.query, r.header, names...)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode < http.StatusBadRequest {
		return resp, nil
	}
	defer resp.Body.Close()
	if u, ok := resp.Body.(errorBody); ok {
		return nil, u.err
	}
	return nil, resp.Process(nil)
}

// call sends a request and decodes the answer into out, unless that is nil.
func (c *client) call(ctx context.Context, r request, out any) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.timeout, c.timeout))
	defer cancel()
	resp, err := c.send(ctx, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return resp.Process(out)
}

// lingering returns a context for calls that make something. Podman finishes a call
// whose caller has left, so a removal could overtake it: such a call is given up
// only when it has outlasted ctx by so long that Podman must be hung.
func (c *client) lingering(ctx context.Context) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		sleep(lingering, c.timeout)
		cancel()
	})
	return lingering, func() {
		stop()
		cancel()
	}
}

func isNotFound(err error) bool {
	code, _ := bindings.CheckResponseCode(err)
	return code == http.StatusNotFound
}

// ping checks that a recent enough Podman answers.
func (c *client) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, min(pingTimeout, c.timeout))
	defer cancel()
	resp, err := c.send(ctx, request{method: http.MethodGet, path: "/_ping"})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	version := resp.Header.Get("Libpod-API-Version")
	if !atLeast(version, 4, 3) {
		return fmt.Errorf("its version is %q, and Podman 4.3 or later is needed", version)
	}
	return nil
}

// await pings until there is a socket to answer.
func (c *client) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for {
		err := c.ping(ctx)
		if _, down := errors.AsType[*net.OpError](err); !down && !errors.Is(err, io.EOF) && ctx.Err() == nil {
			return err
		}
		if !sleep(ctx, 20*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// onceUp makes a call, and if nothing listens waits for the service and makes it
// again. Otherwise a restart of a second could fail a whole queue of starts.
func (c *client) onceUp(ctx context.Context, call func() error) error {
	err := call()
	if op, ok := errors.AsType[*net.OpError](err); !ok || op.Op != "dial" {
		return err
	}
	if gaveUp := c.await(ctx); gaveUp != nil {
		return fmt.Errorf("the Podman service does not answer: %w", errors.Join(err, gaveUp))
	}
	return call()
}

func atLeast(version string, major, minor int) bool {
	var a, b int
	_, err := fmt.Sscanf(version, "%d.%d", &a, &b)
	return err == nil && (a > major || a == major && b >= minor)
}

// info is what Podman says of its host.
type info struct {
	Host struct {
		CgroupVersion     string
		CgroupControllers []string
		FreeLocks         *int
		Security          struct{ Rootless bool }
		OCIRuntime        struct{ Name string }
		IDMappings        idMappings // rootless, each starts with the user's own id
	}
	Store   struct{ GraphRoot string }
	Version struct{ Version string }
}

func (c *client) info(ctx context.Context) (i info, err error) {
	err = c.call(ctx, request{method: http.MethodGet, path: "/info"}, &i)
	return i, err
}
