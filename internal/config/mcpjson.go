package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"navrad/internal/text/textfile"
)

var (
	variableMark = regexp.MustCompile(`\$\{([^}]*)\}`)

	mcpKeys = []string{"type", "command", "args", "env", "cwd", "url", "headers", "disabled"}
)

// mcpServer is one server of a .mcp.json.
type mcpServer struct {
	Type     string            `json:"type"`
	Command  string            `json:"command"`
	Args     []string          `json:"args"`
	Env      map[string]string `json:"env"`
	Cwd      string            `json:"cwd"`
	URL      string            `json:"url"`
	Headers  map[string]string `json:"headers"`
	Disabled bool              `json:"disabled"`
}

// ExpandUpstreams returns sections with each that names a file replaced by that file's servers. The warnings
// name what the files have that navrad goes without. Load leaves this to whoever runs the servers, since
// only the service has their variables, and a broken file must not keep an operator from stopping it.
func ExpandUpstreams(
	sections []Upstream, getenv func(string) string,
) (servers []Upstream, warnings []error, err error) {
	var errs []error
	for _, section := range sections {
		if section.File == "" {
			servers = append(servers, section)
			continue
		}
		m := mcpFile{file: &file{dir: filepath.Dir(section.File), getenv: getenv}, section: section}
		for _, u := range m.servers() {
			// A section that names a server has the last word on it, and so can give it other settings.
			if section.Name == "" && slices.ContainsFunc(sections, func(other Upstream) bool {
				return other.File == section.File && other.Name == u.Name
			}) {
				continue
			}
			servers = append(servers, u)
		}
		errs = append(errs, m.located(m.problems)...)
		warnings = append(warnings, m.located(m.ignored)...)
	}
	for i, u := range servers {
		if hasServer(servers[:i], u.Name) {
			errs = append(errs, fmt.Errorf("two upstream servers are named %q: rename one, "+
				"or take only some of a file's servers by giving name beside file", u.Name))
		}
	}
	return servers, warnings, errors.Join(errs...)
}

// mcpFile is a .mcp.json in the course of being read. No message repeats a value, which could be a credential.
type mcpFile struct {
	*file
	section Upstream
	ignored []problem
}

func (m *mcpFile) located(problems []problem) (errs []error) {
	for _, p := range problems {
		where := strings.TrimSuffix(m.section.File+": "+string(p.key), ": ")
		errs = append(errs, fmt.Errorf("%s: %s", where, p.text))
	}
	return errs
}

func (m *mcpFile) servers() (servers []Upstream) {
	top, err := readJSONObject(m.section.File)
	if err != nil {
		m.fail("", "%v", err)
		return nil
	}
	list := "mcpServers"
	if top[list] == nil && top["servers"] != nil { // as VS Code has it
		list = "servers"
	}
	m.ignoreOthers("", top, list)
	var entries map[string]json.RawMessage
	if json.Unmarshal(top[list], &entries) != nil || len(entries) == 0 {
		m.fail(key(list), `lists no servers: write {"mcpServers": {"NAME": {"command": "PROGRAM"}}}`)
		return nil
	}
	names := slices.Sorted(maps.Keys(entries))
	if only := m.section.Name; only != "" && entries[only] == nil {
		m.fail(key(list), "has no server %q: choose from %s", only, strings.Join(names, ", "))
		return nil
	} else if only != "" {
		names = []string{only}
	}
	for _, name := range names {
		if u, ok := m.server(key(list).child(name), name, entries[name]); ok {
			servers = append(servers, u)
		}
	}
	return servers
}

// readJSONObject allows comments and trailing commas, as editors do.
func readJSONObject(path string) (object map[string]json.RawMessage, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	text, err = textfile.UTF8(text)
	if err != nil {
		return nil, err
	}
	text, err = hujson.Standardize(append(text, '\n'))
	if err != nil {
		where, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":") // the rest may quote a value
		return nil, fmt.Errorf("%s: not valid JSON", where)
	}
	if json.Unmarshal(text, &object) != nil {
		return nil, errors.New(`must be an object, as in {"mcpServers": {}}`)
	}
	return object, nil
}

func (m *mcpFile) ignoreOthers(k key, object map[string]json.RawMessage, known ...string) {
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(known, name) {
			m.ignored = append(m.ignored, problem{k.child(name), "is ignored"})
		}
	}
}

// server returns an entry as a server with the section's labels and limits, unless it is left out.
func (m *mcpFile) server(k key, name string, entry json.RawMessage) (u Upstream, ok bool) {
	var keys map[string]json.RawMessage
	var s mcpServer
	if json.Unmarshal(entry, &keys) != nil || json.Unmarshal(entry, &s) != nil {
		m.fail(k, "must be an object of strings, apart from args, which is a list of them, and env and headers, "+
			"which are objects of them")
		return u, false
	}
	if why := s.unusable(name); why != "" {
		if m.section.Name != "" {
			m.fail(k, "cannot be used: %s", why)
		} else {
			m.ignored = append(m.ignored, problem{k, "is left out: " + why})
		}
		return u, false
	}
	m.ignoreOthers(k, keys, mcpKeys...)

	u = m.section
	u.Name, u.File, u.Variables = name, "", map[string]string{}
	fill := func(at key, text string) string { return m.fillIn(at, text, u.Variables) }
	fillAll := func(at key, table map[string]string) map[string]string {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			table[name] = fill(at.child(name), table[name])
		}
		return table
	}
	if s.Command != "" {
		u.Command = []string{fill(k.child("command"), s.Command)}
		for i, arg := range s.Args {
			u.Command = append(u.Command, fill(k.child("args").item(i+1), arg))
		}
	} else if len(s.Args) > 0 {
		m.fail(k.child("args"), "has no effect without command: remove it")
	}
	u.Dir, u.URL = fill(k.child("cwd"), s.Cwd), fill(k.child("url"), s.URL)
	u.Env, u.Headers = fillAll(k.child("env"), s.Env), fillAll(k.child("headers"), s.Headers)
	m.resolveTransport(k, &u, nil)
	return u, true
}

// unusable says why navrad cannot use s, if it cannot.
func (s mcpServer) unusable(name string) string {
	switch {
	case s.Disabled:
		return "it is disabled"
	case !slices.Contains([]string{"", "stdio", "http", "streamable-http", "streamableHttp"}, s.Type):
		return fmt.Sprintf("its type is %.20q, and navrad speaks only stdio and http", s.Type)
	case !upstreamName.MatchString(name):
		return "a server's name must be 1 to 32 letters, digits, - and _"
	}
	return ""
}

// fillIn replaces each ${NAME} and ${NAME:-default} in text, and adds the variables that it takes to used.
func (m *mcpFile) fillIn(k key, text string, used map[string]string) string {
	return variableMark.ReplaceAllStringFunc(text, func(mark string) string {
		name, fallback, hasFallback := strings.Cut(strings.TrimPrefix(mark[2:len(mark)-1], "env:"), ":-")
		switch {
		case !variableName.MatchString(name):
			m.fail(k, "navrad fills in only ${NAME} and ${NAME:-default}, from its own environment")
		case slices.Contains(m.section.modelKeys, name):
			m.fail(k, "%s holds the key of a model, which no upstream server gets: use another variable", name)
		case m.getenv(name) == "" && !hasFallback:
			m.fail(k, "$%s is not set: set it for navrad, or give a default with ${%[1]s:-VALUE}", name)
		default:
			used[name] = m.getenv(name)
			return cmp.Or(used[name], fallback)
		}
		return "unset"
	})
}
