package config

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"navrad/ifc"
)

var (
	// upstreamName leaves room for a tool's own name in the 64 characters that models allow.
	upstreamName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,32}$`)
	headerName   = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

	// ownHeaders belong to HTTP or to MCP.
	ownHeaders = []string{
		"accept", "connection", "content-length", "content-type", "host", "last-event-id",
		"mcp-method", "mcp-name", "mcp-protocol-version", "mcp-session-id", "transfer-encoding",
	}
)

// resolveUpstreams repeats no value that could be a credential in its messages.
func (f *file) resolveUpstreams(servers []Upstream, models map[string]Model) {
	for i := range servers {
		k := key("upstream").item(i + 1)
		u := &servers[i]
		if f.failed(k) {
			continue
		}
		if u.File != "" {
			f.resolveFile(k, u, models)
		} else {
			f.resolveTransport(k, u, models)
		}
		switch {
		case u.File != "" && u.Name == "": // the file names them
		case !upstreamName.MatchString(u.Name):
			f.fail(k.child("name"), `give the server a name of 1 to 32 letters, digits, - and _, such as "git"`)
		case hasServer(servers[:i], u.Name):
			f.fail(k.child("name"), "an earlier server is named %q too: give each a name of its own", u.Name)
		}
		for j, tool := range u.WriteTools {
			if slices.Contains(u.ReadTools, tool) {
				f.fail(k.child("write_tools").item(j+1), "%q is in read_tools too: keep it in one of them", tool)
			}
		}
		if !f.given[k.child("integrity")] {
			u.Integrity = ifc.Untrusted
		}
		if !f.given[k.child("timeout_secs")] {
			u.TimeoutSecs = 45
		}
		f.checkRange(k.child("timeout_secs"), u.TimeoutSecs, 1, 86400)
	}
}

func hasServer(servers []Upstream, name string) bool {
	return slices.ContainsFunc(servers, func(u Upstream) bool { return strings.EqualFold(u.Name, name) })
}

func (f *file) resolveTransport(k key, u *Upstream, models map[string]Model) {
	switch {
	case f.failed(k.child("command")) || f.failed(k.child("url")) || f.failed(k.child("file")):
	case len(u.Command) > 0 && u.URL != "":
		f.fail(k.child("url"), "command is set too: keep one of them")
	case len(u.Command) > 0:
		f.resolveCommand(k, u, models)
	case u.URL != "":
		f.resolveURL(k, u)
	default:
		f.fail(k.child("command"), `a server needs a command, such as ["mcp-server-git"], or else a url`)
	}
}

// resolveFile does not read the file: see ExpandUpstreams.
func (f *file) resolveFile(k key, u *Upstream, models map[string]Model) {
	f.refuseUnused(k, "file", map[string]bool{
		"command": len(u.Command) > 0, "dir": u.Dir != "", "env": len(u.Env) > 0, "pass_env": len(u.PassEnv) > 0,
		"url": u.URL != "", "headers": len(u.Headers) > 0, "api_key_env": u.APIKeyEnv != "",
		"api_key_file": u.APIKeyFile != "", "api_key_credential": u.APIKeyCredential != "",
	})
	if u.Name == "" && len(u.ReadTools)+len(u.WriteTools) > 0 {
		f.fail(k.child("name"), "read_tools and write_tools are about one server: name which of the file's it is")
	}
	u.File = f.absPath(k.child("file"), u.File)
	for _, name := range slices.Sorted(maps.Keys(models)) {
		u.modelKeys = append(u.modelKeys, keyVariable(models[name]))
	}
}

func (f *file) resolveCommand(k key, u *Upstream, models map[string]Model) {
	f.refuseUnused(k, "command", map[string]bool{
		"headers": len(u.Headers) > 0, "api_key_env": u.APIKeyEnv != "",
		"api_key_file": u.APIKeyFile != "", "api_key_credential": u.APIKeyCredential != "",
	})
	first := k.child("command").item(1)
	program := u.Command[0]
	if strings.Contains(program, "/") {
		u.Command[0] = f.absPath(first, program)
	}
	if program == "" || strings.ContainsFunc(program, unicode.IsSpace) && !mayBeFile(u.Command[0]) {
		f.fail(first,
			`must be the program alone, with each argument apart, as in ["mcp-server-git", "--repository", "."]`)
	}
	for j, arg := range u.Command {
		f.checkNoNUL(k.child("command").item(j+1), arg)
	}
	u.Dir = f.existingDir(k.child("dir"), cmp.Or(u.Dir, "."))
	f.checkEnv(k.child("env"), u.Env)
	for j, name := range u.PassEnv {
		item := k.child("pass_env").item(j + 1)
		if !variableName.MatchString(name) {
			f.fail(item, `must be the bare name of a variable, such as "GIT_TOKEN"`)
		} else if _, set := u.Env[name]; set {
			f.fail(item, "%s is in env too: keep it in one of them", name)
		}
		for _, model := range slices.Sorted(maps.Keys(models)) {
			if name == keyVariable(models[model]) {
				f.fail(item, "%s holds the key of model %q, which no upstream server gets: remove it", name, model)
			}
		}
	}
}

// keyVariable returns the variable that a model's key is read from, if any.
func keyVariable(m Model) string {
	if m.Provider == Anthropic && m.APIKeyFile+m.APIKeyCredential == "" {
		return cmp.Or(m.APIKeyEnv, "ANTHROPIC_API_KEY")
	}
	return m.APIKeyEnv
}

func (f *file) resolveURL(k key, u *Upstream) {
	f.refuseUnused(k, "url", map[string]bool{"dir": u.Dir != "", "env": len(u.Env) > 0, "pass_env": len(u.PassEnv) > 0})
	u.URL = strings.TrimSpace(u.URL)
	parsed, err := url.Parse(u.URL)
	switch {
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		f.fail(k.child("url"), `must be an http:// or https:// URL, such as "http://127.0.0.1:3000/mcp"`)
	case parsed.User != nil:
		f.fail(k.child("url"), "must have no user or password: give a key with api_key_env, api_key_file or headers")
	}
	f.keySource(k, u.APIKeyEnv, u.APIKeyFile, u.APIKeyCredential)
	u.APIKeyFile = f.absPath(k.child("api_key_file"), u.APIKeyFile)
	f.checkHeaders(k, u.Headers, u.APIKeyEnv+u.APIKeyFile+u.APIKeyCredential != "")
}

// checkHeaders checks those of the section k, which may also name a key.
func (f *file) checkHeaders(k key, headers map[string]string, hasKey bool) {
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		header := k.child("headers").child(name)
		lower := strings.ToLower(name)
		switch {
		case !headerName.MatchString(name):
			f.fail(k.child("headers"), `each key must be the bare name of a header, as in {X-Tenant = "acme"}`)
		case slices.Contains(ownHeaders, lower):
			f.fail(header, "is a header that navrad sets itself: remove it")
		case seen[lower]:
			f.fail(header, "is given twice, in different letter cases: keep one")
		case lower == "authorization" && hasKey:
			f.fail(header, "is where api_key_env, api_key_file or api_key_credential goes: keep one of them")
		case strings.ContainsFunc(headers[name], unicode.IsControl):
			f.fail(header, "has a control character: write the value on one line")
		}
		seen[lower] = true
	}
}

// refuseUnused refuses the keys of a section that are set, and that have no effect beside another.
func (f *file) refuseUnused(section key, beside string, set map[string]bool) {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if set[name] {
			f.fail(section.child(name), "has no effect beside %s: remove it", beside)
		}
	}
}

// checkEnv checks a table of variables.
func (f *file) checkEnv(k key, env map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !variableName.MatchString(name) {
			f.fail(k, `each key must be the bare name of a variable, as in {LOG_LEVEL = "debug"}`)
		} else {
			f.checkNoNUL(k.child(name), env[name])
		}
	}
}

func (f *file) checkNoNUL(k key, value string) {
	if strings.ContainsRune(value, 0) {
		f.fail(k, "has a NUL character, which no program can be given: remove it")
	}
}
