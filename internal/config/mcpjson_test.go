package config

import (
	"fmt"
	"strings"
	"testing"

	"navrad/ifc"
)

// expand reads a config whose sections may name the file .mcp.json, which holds text.
func expand(t *testing.T, sections, text string) (dir string, servers []Upstream, warnings []error, err error) {
	dir = t.TempDir()
	write(t, dir+"/.mcp.json", text)
	cfg := must(Parse([]byte(sections+"\n[models.m]\napi_key_env = 'MODEL_KEY'"), dir, home.get))(t)
	equal(t, "hidden from teammates", cfg.KeyFiles()[0], dir+"/.mcp.json")
	servers, warnings, err = ExpandUpstreams(cfg.Upstream, func(name string) string {
		return map[string]string{"TOKEN": "hunter2", "MODEL_KEY": "hunter2"}[name]
	})
	return dir, servers, warnings, err
}

const wholeFile = "[[upstream]]\nfile = '.mcp.json'\n"

func TestTheServersOfAnMCPFileTakeTheSettingsOfTheirSection(t *testing.T) {
	dir, servers, warnings, err := expand(t,
		wholeFile+"timeout_secs = 5\n"+wholeFile+"name = 'web'\nintegrity = 'trusted'",
		"\ufeff"+`{"mcpServers": { // ours
			"git": {"command": "./serve", "args": ["--depth=${DEPTH:-3}"], "env": {"T": "${env:TOKEN}"}, "alwaysAllow": []},
			"web": {"type": "http", "url": "https://x.test/mcp", "headers": {"Authorization": "Bearer ${TOKEN}"}},
			"old": {"type": "sse", "url": "https://x.test/sse"},
			"off": {"command": "x", "disabled": true},
		}, "inputs": []}`)
	equal(t, "error", err, nil)
	keys := []string{"MODEL_KEY"}
	equal(t, "servers", servers, []Upstream{{
		Name: "git", Command: []string{dir + "/serve", "--depth=3"}, Dir: dir, Env: map[string]string{"T": "hunter2"},
		Variables: map[string]string{"DEPTH": "", "TOKEN": "hunter2"}, modelKeys: keys,
		Integrity: ifc.Untrusted, TimeoutSecs: 5,
	}, {
		Name: "web", URL: "https://x.test/mcp", Headers: map[string]string{"Authorization": "Bearer hunter2"},
		Variables: map[string]string{"TOKEN": "hunter2"}, modelKeys: keys, TimeoutSecs: 45,
	}})
	for _, want := range []string{
		".mcp.json: inputs: is ignored", "git.alwaysAllow: is ignored",
		`old: is left out: its type is "sse"`, "off: is left out",
	} {
		if !strings.Contains(fmt.Sprint(warnings), want) {
			t.Errorf("%q is not in %v", want, warnings)
		}
	}
}

func TestAMistakeInAnMCPFileIsNamedWithoutItsValue(t *testing.T) {
	one := func(server string) string { return `{"servers": {"a": ` + server + `}}` }
	for _, c := range [][3]string{ // more of the config, the file, and the error
		{"", "{\n\"a\": hunter2}", "line 2, column 6: not valid JSON"},
		{"", "{\n\"caf\xe9\": 1}", "line 2: not UTF-8"},
		{"", "[]", "must be an object"},
		{"", "{}", "mcpServers: lists no servers"},
		{"", one(`{}`), "needs a command"},
		{"", one(`{"command": "x", "args": "hunter2"}`), "servers.a: must be an object of strings"},
		{"", one(`{"command": "x --key hunter2"}`), "the program alone"},
		{"", one(`{"command": "x", "args": ["${ABSENT}"]}`), "servers.a.args[1]: $ABSENT is not set"},
		{"", one(`{"command": "x", "env": {"K": "${MODEL_KEY}"}}`), "holds the key of a model"},
		{"", one(`{"command": "x", "env": {"K": "${input:key}"}}`), "fills in only"},
		{"", one(`{"url": "http://me:${TOKEN}@x.test"}`), "no user or password"},
		{"name = 'b'", one(`{"command": "x"}`), `has no server "b": choose from a`},
		{"name = 'a'", one(`{"type": "ws"}`), "cannot be used"},
		{"[[upstream]]\nname = 'A'\ncommand = ['x']", one(`{"command": "x"}`), "two upstream servers"},
	} {
		_, _, _, err := expand(t, wholeFile+c[0], c[1])
		if got := fmt.Sprint(err); !strings.Contains(got, c[2]) || strings.Contains(got, "hunter2") {
			t.Errorf("%s gave %s, and not %s", c[1], got, c[2])
		}
	}
}
