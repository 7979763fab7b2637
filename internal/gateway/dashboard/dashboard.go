// Package dashboard serves the operator's page at /ui. The page is plain files,
// embedded here, and calls some of the operator's verbs under /ui/api.
package dashboard

import (
	"embed"
	"io/fs"
	"net"
	"net/http"
	"time"

	"navrad/internal/gateway/admin"
)

// Path is where a Dashboard must be served, with all below it.
const Path = "/ui"

const (
	api = Path + "/api"

	maxRequest = 64 << 10
	readTime   = 30 * time.Second

	// policy lets the page load only its own files, and turn no string into markup.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " +
		"trusted-types 'none'"
)

//go:embed page/*.html page/*.css page/*.js page/*.svg
var files embed.FS

// verbs are all that a login allows. None makes a token, and only a retry starts work.
var verbs = []string{
	string(admin.Overview), string(admin.Attention), string(admin.TeamDetail), string(admin.RunDetail),
	string(admin.TaskDetail), string(admin.Inspect), string(admin.Transcript), string(admin.Patches),
	string(admin.Change), string(admin.Signal), string(admin.Stop), string(admin.Decide), string(admin.Release),
	string(admin.Dismiss), string(admin.Steer), string(admin.Retry),
}

// Dashboard is safe for concurrent use. The zero Dashboard has no logins.
type Dashboard struct {
	codes, sessions secrets
	gpus            gpus
}

// Handler serves the page, and passes its calls to operator, a handler of admin's.
func (d *Dashboard) Handler(operator http.Handler) http.Handler {
	page, _ := fs.Sub(files, "page") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET "+Path+"/", http.StripPrefix(Path, http.FileServerFS(page)))
	mux.HandleFunc("POST "+api+"/login", d.logIn)
	mux.Handle("POST "+api+"/logout", d.loggedIn(http.HandlerFunc(d.logOut)))
	mux.Handle("POST "+api+"/gpus", d.loggedIn(&d.gpus))
	for _, verb := range verbs {
		mux.Handle("POST "+api+verb, d.loggedIn(http.StripPrefix(api, operator)))
	}
	return harden(http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxRequest)))
}

// harden serves next only over TCP, with the headers that confine the page in a browser.
func harden(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, tcp := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); !tcp {
			http.NotFound(w, r) // the other way in is the sandboxes' socket
			return
		}
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "Cache-Control": "no-store", "Referrer-Policy": "no-referrer",
			"X-Content-Type-Options": "nosniff", "Cross-Origin-Resource-Policy": "same-origin",
			"Cross-Origin-Opener-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTime))
		next.ServeHTTP(w, r)
	})
}
