package config

import (
	"testing"

	"navrad/ifc"
)

func TestUpstreamServersGetTheirDefaultsAndAbsolutePaths(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/my tools/serve", "")
	cfg := must(Parse([]byte(`
		[[upstream]]
		name = "git"
		command = ["my tools/serve", "./as-written"]
		[upstream.env]
		A = "b"
		[[upstream]]
		name = "web"
		url = " https://x.test/mcp?read_only=true "
		api_key_file = "web.key"
		clearance = "PII"
		confidentiality = "sensitive"
		integrity = "trusted"
		untrusted_writes = true
		timeout_secs = 5`), dir, home.get))(t)
	equal(t, "servers", cfg.Upstream, []Upstream{{
		Name: "git", Command: []string{
			dir + "/my tools/serve", "./as-written",
		}, Dir: dir, Env: map[string]string{"A": "b"},
		Integrity: ifc.Untrusted, TimeoutSecs: 45,
	}, {
		Name: "web", URL: "https://x.test/mcp?read_only=true", APIKeyFile: dir + "/web.key",
		Clearance: ifc.Pii, Confidentiality: ifc.Sensitive, UntrustedWrites: true, TimeoutSecs: 5,
	}})
	equal(t, "label", cfg.Upstream[1].Label(), ifc.Label{Confidentiality: ifc.Sensitive})
	equal(t, "key files", cfg.KeyFiles(), []string{dir + "/web.key"})
}

func TestEachUpstreamMistakeGetsOneMessageWithItsFix(t *testing.T) {
	const named = "[[upstream]]\nname = 'a'\n"
	const stdio, web = named + "command = ['x']\n", named + "url = 'http://x.test'\n"
	for _, c := range [][2]string{
		{"[upstream.git]", "headed [[upstream]]"},
		{"[[upstream]]\ncommand = ['x']", "line 1: upstream[1].name: give the server a name"},
		{"[[upstream]]\ncommand = ['x']\nname = 'a b'", "letters, digits"},
		{stdio + stdio, "line 5: upstream[2].name: an earlier server"},
		{named, "needs a command"},
		{named + "command = 'x --y'", "a list of strings"},
		{named + "command = ['x --token hunter2']", "the program alone"},
		{named + "command = ['']", "the program alone"},
		{named + `command = ['x', "\u0000"]`, "NUL"},
		{stdio + "url = 'http://x.test'", "keep one"},
		{stdio + "pas_env = []", "line 4: upstream[1].pas_env: unknown key: did you mean pass_env?"},
		{stdio + "dir = 'absent'", "a folder that exists"},
		{stdio + "env = ['A=b']", "a table of strings"},
		{stdio + "[upstream.env]\nA = 1", "line 5: upstream[1].env.A: must be a string"},
		{stdio + "env = {'A=hunter2' = ''}", "bare name"},
		{stdio + "pass_env = ['A=hunter2']", "bare name"},
		{stdio + "pass_env = ['A']\nenv.A = ''", "in env too"},
		{stdio + "pass_env = ['K']\n[models.m]\napi_key_env = 'K'", `key of model "m"`},
		{stdio + "pass_env = ['ANTHROPIC_API_KEY']\n[models.m]\nprovider = 'anthropic'", `key of model "m"`},
		{stdio + "api_key_env = 'K'", "no effect beside command"},
		{stdio + "read_tools = ['t']\nwrite_tools = ['t']", "in read_tools too"},
		{stdio + "timeout_secs = 0", "from 1"},
		{stdio + "clearance = 'top'", "public, sensitive"},
		{named + "file = 'x'\nurl = 'http://x.test'", "no effect beside file"},
		{"[[upstream]]\nfile = 'x'\nread_tools = ['t']", "name which"},
		{named + "url = 'x.test/mcp'", "http:// or https://"},
		{named + "url = 'http://a:hunter2@x.test'", "no user or password"},
		{web + "pass_env = ['A']", "no effect beside url"},
		{web + "api_key_env = 'sk-hunter2'", "name of the variable"},
		{web + "headers = {'Authorization: hunter2' = ''}", "bare name of a header"},
		{web + `headers = {A = "hunter2\n"}`, "one line"},
		{web + "headers = {A = '', a = ''}", "twice"},
		{web + "headers = {Mcp-Session-Id = ''}", "sets itself"},
		{web + "headers = {authorization = 'hunter2'}\napi_key_env = 'K'", "keep one"},
	} {
		refused(t, c[0], c[1])
	}
}
