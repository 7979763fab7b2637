package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"navrad/ifc"
)

const (
	publicAddr = "203.0.113.7"
	ownAddr    = "198.51.100.1"
)

// network is a Proxy whose every connection leads to a goroutine of the test, and no packet is sent.
type network struct {
	Proxy
	names map[string][]string // any other has publicAddr
	serve func(net.Conn)      // echoes by default

	mu              sync.Mutex
	looked, dialled []string
	events          []Event
}

func newNetwork() *network {
	n := &network{names: map[string][]string{}, serve: func(c net.Conn) { _, _ = io.Copy(c, c) }}
	n.IsOwn = func(addr netip.Addr) bool { return addr.String() == ownAddr }
	n.Audit = func(e Event) { note(n, &n.events, e) }
	n.Resolve = func(_ context.Context, host string) (addrs []netip.Addr, err error) {
		note(n, &n.looked, host)
		texts, known := n.names[host]
		if !known {
			texts = []string{publicAddr}
		} else if texts == nil {
			return nil, errors.New("no such host")
		}
		for _, text := range texts {
			addrs = append(addrs, netip.MustParseAddr(text))
		}
		return addrs, nil
	}
	n.Dial = func(_ context.Context, address string) (net.Conn, error) {
		note(n, &n.dialled, address)
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			n.serve(far)
		}()
		return near, nil
	}
	return n
}

func note[T any](n *network, list *[]T, item T) {
	n.mu.Lock()
	defer n.mu.Unlock()
	*list = append(*list, item)
}

func open(t *testing.T, p *Proxy, hosts ...string) *Pass {
	t.Helper()
	for _, host := range hosts {
		must(t, CheckHost(host))
	}
	pass := p.Open(Grant{Hosts: hosts, Key: "images.go.egress", Team: "team-1", Actor: "fixer"})
	t.Cleanup(pass.Close)
	return pass
}

func attach(pass *Pass) net.Conn {
	near, far := net.Pipe()
	pass.Egress().Serve(far)
	return near
}

// send returns the status of a request with no body, and the text of a failure.
func send(t *testing.T, pass *Pass, line string) (conn net.Conn, status int, text string) {
	t.Helper()
	conn = attach(pass)
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: other.example\r\n\r\n", line)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // it may be a tunnel
	must(t, err)
	if resp.StatusCode == http.StatusOK && strings.HasPrefix(line, "CONNECT") {
		return conn, resp.StatusCode, ""
	}
	body, _ := io.ReadAll(resp.Body)
	conn.Close()
	return conn, resp.StatusCode, string(body)
}

func statusOf(t *testing.T, pass *Pass, address string) int {
	t.Helper()
	conn, status, _ := send(t, pass, "CONNECT "+address)
	conn.Close()
	return status
}

func echoes(conn net.Conn) bool {
	got := make([]byte, 4)
	if _, err := io.WriteString(conn, "ping"); err != nil {
		return false
	}
	_, _ = io.ReadFull(conn, got)
	return string(got) == "ping"
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func has(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q lacks %q", got, part)
		}
	}
}

func TestAnEntryThatCouldBeMisreadIsRefused(t *testing.T) {
	for _, entry := range []string{
		"", "*", "*.", "*.com", "a.*.example", "*example.com", "*.10.0.0.1", "https://a.example", "a.example/path",
		"10.0.0.0/8", "a.example:", "a.example:0", "a.example:65536", "a.example:http", "a b.example", "me@a.example",
		"0x7f.1", "2130706433", "127.1", "fe80::1%eth0", "127.0.0.1", "localhost", "localhost:80", "[::1]:443", "é.example",
	} {
		if CheckHost(entry) == nil {
			t.Errorf("%q was accepted", entry)
		}
	}
}

func TestOnlyListedHostsAndPortsAreReachedOrEvenLookedUp(t *testing.T) {
	n := newNetwork()
	pass := open(t, &n.Proxy, "A.example", "*.b.example", "c.example:8443")
	for _, address := range []string{
		"a.example:22", "x.a.example:443", "xa.example:443", "a.example.evil.example:443", "b.example:443",
		"xb.example:443", "x.b.example:8443", "c.example:443", publicAddr + ":443", "localhost:443",
	} {
		is(t, []any{address, statusOf(t, pass, address)}, []any{address, 403})
	}
	is(t, []any{n.looked, n.dialled}, "[[] []]")
	for _, address := range []string{"a.example:443", "a.EXAMPLE.:80", "x.y.b.example:443", "c.example:8443"} {
		is(t, []any{address, statusOf(t, pass, address)}, []any{address, 200})
	}
	is(t, n.dialled[3], publicAddr+":8443")
}

func TestAListedNameCannotLeadInside(t *testing.T) {
	for addr := range strings.FieldsSeq(ownAddr + ` 127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.1.2.3 172.16.0.1 192.168.1.1
		169.254.1.1 100.64.0.1 100.127.255.255 224.0.0.1 255.255.255.255 240.0.0.1 198.18.0.1
		:: ::1 fe80::1 fe80::1%eth0 fec0::1 fd00::1 ff02::1 ::10.1.2.3 ::ffff:127.0.0.1 ::ffff:10.1.2.3 ::ffff:0:a01:203
		::ffff:198.51.100.1 64:ff9b::10.1.2.3 64:ff9b::198.51.100.1 64:ff9b:1::1 2002:7f00:1:: 2002:c633:6401::1 2001::1`) {
		n := newNetwork()
		n.names["a.example"] = []string{addr}
		is(t, []any{addr, statusOf(t, open(t, &n.Proxy, "a.example"), "a.example:443"), n.dialled}, []any{addr, 403, "[]"})
	}
	for addr := range strings.FieldsSeq("192.0.2.1 198.51.100.2 2001:db8::1 64:ff9b::203.0.113.7 2002:cb00:7107::1") {
		n := newNetwork()
		n.names["a.example"] = []string{addr}
		is(t, []any{addr, statusOf(t, open(t, &n.Proxy, "a.example"), "a.example:443")}, []any{addr, 200})
	}
}

func TestOnlyACheckedAddressIsDialledAndAListedOneMayBePrivate(t *testing.T) {
	n := newNetwork()
	n.names["mixed.example"] = []string{"10.0.0.9", publicAddr}
	n.names["mirror.example"] = []string{"::ffff:10.0.0.5"}
	pass := open(t, &n.Proxy, "mixed.example", "mirror.example", "mirror.example:8080", "10.0.0.5")
	is(t, statusOf(t, pass, "mixed.example:443"), 200)
	is(t, statusOf(t, pass, "mirror.example:443"), 200)
	_, status, text := send(t, pass, "CONNECT mirror.example:8080")
	is(t, status, 403)
	has(t, text, "mirror.example:8080", "private", `"10.0.0.5:8080" to images.go.egress`)
	is(t, n.dialled, []string{publicAddr + ":443", "10.0.0.5:443"})
	is(t, len(n.looked), 3)
}

func TestThisHostsAddressesAreKnownWithAndWithoutNetlink(t *testing.T) {
	for _, own := range []func(netip.Addr) bool{isOwn, canBind} {
		is(t, own(netip.MustParseAddr("127.0.0.1")), true)
		is(t, own(netip.MustParseAddr(publicAddr)), false)
	}
}

func TestARefusalNamesTheHostAndTheKeyAndEveryRequestIsAudited(t *testing.T) {
	n := newNetwork()
	n.names["gone.example"] = nil
	pass := open(t, &n.Proxy, "a.example", "gone.example")
	_, status, text := send(t, pass, "GET http://b.example/simple/x?key=hunter2")
	is(t, status, 403)
	has(t, text, `"b.example" to images.go.egress`)
	is(t, []int{
		statusOf(t, pass, "b.example:443"), statusOf(t, pass, "c.example:22"),
		statusOf(t, pass, "a.example:443"), statusOf(t, pass, "gone.example:443"),
	}, "[403 403 200 502]")

	is(t, pass.Refused(), "[b.example c.example:22]")
	has(t, pass.Refusal(), `"b.example", "c.example:22" to images.go.egress`)
	is(t, pass.Refusal(), "")
	pass.Close()
	is(t, n.events, []Event{
		{Refused, "team-1", "fixer", "b.example:80", "GET /simple/x: it is not listed"},
		{Refused, "team-1", "fixer", "b.example:443", "CONNECT: it is not listed"},
		{Refused, "team-1", "fixer", "c.example:22", "CONNECT: it is not listed"},
		{Allowed, "team-1", "fixer", "a.example:443", "CONNECT, by pipe"},
		{Failed, "team-1", "fixer", "gone.example:443", "CONNECT: no such host"},
	})
}

func TestARequestThatIsNotForAProxyGoesNowhere(t *testing.T) {
	n := newNetwork()
	pass := open(t, &n.Proxy, "a.example", "other.example")
	for _, line := range []string{
		"GET /", "GET https://a.example/", "GET ftp://a.example/", "CONNECT a.example:99999", "CONNECT 0x7f.1:443",
		"TRACE http://a.example/", "OPTIONS *",
	} {
		_, status, _ := send(t, pass, line)
		is(t, []any{line, status}, []any{line, 400})
	}
	is(t, n.dialled, "[]")
}

func TestARealClientReachesServersOnLoopback(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, "http://unlisted.example/", http.StatusFound)
			return
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.RequestURI, " ", string(body), r.Header["Proxy-Authorization"], r.Header["X-Forwarded-For"])
	})
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()
	pass := open(t, new(Proxy), secure.Listener.Addr().String(),
		strings.Replace(plain.Listener.Addr().String(), "127.0.0.1", "localhost", 1))
	client := secure.Client()
	transport := client.Transport.(*http.Transport)
	transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy", User: url.User("me")})
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return attach(pass), nil }
	post := func(address string) string {
		resp, err := client.Post(address, "text/plain", strings.NewReader("body"))
		must(t, err)
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return fmt.Sprint(resp.StatusCode, " ", string(text))
	}
	for _, server := range []*httptest.Server{plain, plain, secure} {
		is(t, post(server.URL+"/@scope%2fname?a=1;b"), "200 /@scope%2fname?a=1;b body[] []")
	}
	has(t, post(plain.URL+"/away"), "403", "unlisted.example")
}

func TestEachListedLoopbackPortIsServedOnce(t *testing.T) {
	pass := open(t, new(Proxy), "a.example", "10.0.0.5:3000", "localhost:3000", "127.0.0.1:3000", "127.0.0.2:4000")
	is(t, pass.Egress().Loopback, "[127.0.0.2:4000 localhost:3000]")
}

func TestTheDaemonsOwnProxyIsUsed(t *testing.T) {
	n := newNetwork()
	n.names["a.example"] = nil // as is usual behind a proxy
	n.names["inside.example"] = []string{publicAddr, "10.0.0.9"}
	n.Getenv = func(name string) string {
		const parent = "http://me:pw@parent.example:3128"
		return map[string]string{"https_proxy": parent, "HTTP_PROXY": parent, "NO_PROXY": "near.example"}[name]
	}
	var asked []string
	n.serve = func(conn net.Conn) {
		if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			note(n, &asked, r.Method+" "+r.RequestURI+" "+r.Header.Get("Proxy-Authorization"))
			if r.Host == "banned.example:443" {
				fmt.Fprint(conn, "HTTP/1.1 407 No\r\n\r\n")
				return
			}
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
			_, _ = io.Copy(conn, conn)
		}
	}
	pass := open(t, &n.Proxy, "a.example", "inside.example", "near.example", "banned.example")

	conn, _, _ := send(t, pass, "CONNECT a.example:443")
	is(t, echoes(conn), true)
	_, status, _ := send(t, pass, "GET http://a.example/x")
	is(t, status, 200)
	is(t, asked, "[CONNECT a.example:443 Basic bWU6cHc= GET http://a.example/x Basic bWU6cHc=]")
	is(t, []int{
		statusOf(t, pass, "inside.example:443"), statusOf(t, pass, "b.example:443"), statusOf(t, pass, "near.example:443"),
	}, "[403 403 200]")
	is(t, n.dialled, []string{"parent.example:3128", "parent.example:3128", publicAddr + ":443"})
	_, status, text := send(t, pass, "CONNECT banned.example:443")
	is(t, status, 502)
	has(t, text, "own proxy", "407")
}

func TestALabelCutsOpenTunnelsAndRefusesNewOnes(t *testing.T) {
	n := newNetwork()
	leaked := make(chan string, 1)
	n.serve = func(conn net.Conn) {
		text, _ := io.ReadAll(conn)
		leaked <- string(text)
	}
	pass := open(t, &n.Proxy, "a.example")
	pass.Raise(ifc.Public)
	conn, status, _ := send(t, pass, "CONNECT a.example:443")
	is(t, status, 200)

	pass.Raise(ifc.Sensitive)
	_, _ = io.WriteString(conn, "secret")
	is(t, <-leaked, "")
	_, status, text := send(t, pass, "CONNECT a.example:443")
	is(t, []any{status, len(n.looked)}, "[403 1]")
	has(t, text, "labelled Sensitive")
	has(t, pass.Refusal(), "labelled Sensitive")

	born := n.Open(Grant{Hosts: []string{"a.example"}, Holds: ifc.Secret})
	defer born.Close()
	is(t, statusOf(t, born, "a.example:443"), 403)
}

func TestNothingIsFetchedUnlessBeforeFetchSucceeds(t *testing.T) {
	n := newNetwork()
	pass := n.Open(Grant{
		Hosts: []string{"a.example"}, BeforeFetch: func(context.Context) error { return io.ErrShortWrite },
	})
	defer pass.Close()
	is(t, []any{statusOf(t, pass, "a.example:443"), n.looked}, "[502 []]")
}

func TestConnectionsAreBoundedInNumberAndIdleTimeAndEndWithThePass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pass := open(t, &newNetwork().Proxy, "a.example")
		busy, _, _ := send(t, pass, "CONNECT a.example:443")
		idle, _, _ := send(t, pass, "CONNECT a.example:443")
		for range maxConnections - 2 {
			attach(pass)
		}
		_, err := attach(pass).Read(make([]byte, 1))
		is(t, err, io.EOF)

		for range 3 {
			time.Sleep(idleTimeout / 2)
			is(t, echoes(busy), true)
		}
		is(t, echoes(idle), false)
		is(t, statusOf(t, pass, "a.example:443"), 200)

		pass.Close()
		is(t, []bool{echoes(busy), echoes(attach(pass))}, "[false false]")
	})
}

func TestSandboxesThatUseUpTheSharedConnectionsLeaveEachAFew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork()
		n.Shared = 20
		greedy, modest := open(t, &n.Proxy, "a.example"), open(t, &n.Proxy, "a.example")
		for range 30 {
			attach(greedy)
			attach(modest)
			attach(greedy)
		}
		is(t, []int{greedy.connections, modest.connections}, "[13 8]")
		greedy.Close()
		is(t, statusOf(t, modest, "a.example:443"), 200)
	})
}

func TestAFloodOfRequestsIsCountedInsteadOfListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork()
		pass := open(t, &n.Proxy, "a.example")
		for i := range maxEvents + maxSummarised + 5 {
			statusOf(t, pass, fmt.Sprintf("h%d.example:443", i))
			synctest.Wait()
		}
		time.Sleep(summaryInterval + time.Second)
		statusOf(t, pass, "a.example:443")
		pass.Close()

		is(t, len(pass.Refused()), maxRefused)
		is(t, slices.IndexFunc(n.events, func(e Event) bool { return e.Kind == Summary }), maxEvents)
		is(t, len(n.events), maxEvents+2)
		has(t, n.events[maxEvents].Detail, "refused h1000.example:443: 1", "refused others: 5")
		is(t, n.events[maxEvents+1].Detail, "allowed a.example:443: 1")
	})
}
