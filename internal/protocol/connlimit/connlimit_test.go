package connlimit

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

type client struct {
	net.Conn
	answers *bufio.Reader
}

// serve returns a way to connect, from a loopback address, to a server whose paths name their caller.
func serve(t *testing.T) (dial func(from string) client) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/lead":
			Exempt(r)
		case "/nobody":
		default:
			Claim(r, r.URL.Path)
		}
	}))
	Apply(server.Config)
	server.Start()
	t.Cleanup(server.Close)
	return func(from string) client {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
		conn, err := dialer.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return client{conn, bufio.NewReader(conn)}
	}
}

func (c client) isServed(as string) bool {
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprintf(c, "GET /%s HTTP/1.1\r\nHost: x\r\n\r\n", as)
	answer, err := http.ReadResponse(c.answers, nil)
	if err == nil {
		_, _ = io.Copy(io.Discard, answer.Body)
		answer.Body.Close()
	}
	return err == nil
}

func countServed(clients []client, as string) (n int) {
	for _, c := range clients {
		if c.isServed(as) {
			n++
		}
	}
	return n
}

func TestAFloodClosesOnlyItsOwnConnections(t *testing.T) {
	dial := serve(t)
	lead, teammate, slow := dial("127.0.0.1"), dial("127.0.0.1"), dial("127.0.0.2")
	if !lead.isServed("lead") || !teammate.isServed("teammate") {
		t.Fatal("nobody is served")
	}
	var flood []client
	for range MaxAnonymous + 50 {
		flood = append(flood, dial("127.0.0.1"))
	}
	if !dial("127.0.0.1").isServed("lead") || !lead.isServed("lead") || !teammate.isServed("teammate") ||
		!slow.isServed("slow") {
		t.Error("the flood kept another out")
	}
	if kept := countServed(flood, "nobody"); kept != MaxAnonymous-2 {
		t.Errorf("%d of the flood's connections were kept", kept)
	}
}

func TestASandboxKeepsOnlyItsLatestConnections(t *testing.T) {
	dial := serve(t)
	var all []client
	for range 3 * MaxOwned {
		all = append(all, dial("127.0.0.1"))
		all[len(all)-1].isServed("teammate")
	}
	if old, latest := countServed(all[:2*MaxOwned], "teammate"), countServed(all[2*MaxOwned:], "teammate"); old != 0 ||
		latest != MaxOwned {
		t.Errorf("%d old connections were kept, and %d of the latest", old, latest)
	}
}
