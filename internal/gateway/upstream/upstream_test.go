package upstream

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"navrad/internal/config"
	"navrad/internal/gateway/upstream/upstreamtest"
	"navrad/internal/protocol/limits"
)

func TestTheRealFilesystemServerReadsAndWrites(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := start(t, config.Upstream{Name: "fs", Command: upstreamtest.Filesystem(t, dir), TimeoutSecs: 30})
	for name, write := range map[string]bool{
		"fs_read_text_file": false, "fs_list_directory": false, "fs_write_file": true, "fs_move_file": true,
	} {
		tool, ok := r.Tool(name)
		equal(t, name+" is there, and writes", [2]bool{ok, tool.Write}, [2]bool{true, write})
	}
	for _, tool := range r.Tools() {
		checkPlain(t, tool.Schema)
	}
	r.call("fs_write_file", `{"path": "`+dir+`/a.txt", "content": "one\ntwo\n"}`)
	r.call("fs_edit_file",
		`{"path": "`+dir+`/a.txt", "edits": "[{\"oldText\": \"one\", \"newText\": \"uno\"}]", "dry_run": "false"}`)
	written, _ := os.ReadFile(dir + "/a.txt")
	equal(t, "file", string(written), "uno\ntwo\n")
	got, err := r.try("fs_read_text_file", `{"path": "`+dir+`/a.txt", "head": "1", "tail": null}`)
	equal(t, fmt.Sprint("result, ", err), got, `{"content":"uno"}`)

	_, err = r.try("fs_read_text_file", `{"path": "`+t.TempDir()+`/b.txt"}`)
	refusal, _ := errors.AsType[*ToolError](err)
	has(t, refusal, "Access denied")
}

func TestMissingCredentialsAreRefusedByName(t *testing.T) {
	t.Parallel()
	servers := []config.Upstream{
		{Name: "a", URL: "http://a.test", APIKeyEnv: "UNSET"},
		{Name: "b", URL: "http://b.test", APIKeyFile: t.TempDir() + "/absent"},
		{Name: "c", Command: []string{"sh"}, PassEnv: []string{"UNSET"}},
	}
	_, err := Start(t.Context(), servers, Options{Getenv: getenv})
	has(t, err, "upstream a: $UNSET holds no key", "upstream b: api_key_file", "upstream c: $UNSET is not set")
	equal(t, "Check", fmt.Sprint(Check(servers, getenv)), fmt.Sprint(err))
}

func TestAToolWritesUnlessItsAnnotationOrTheConfigSaysOtherwise(t *testing.T) {
	t.Parallel()
	u := mockCommand(t.TempDir(), "m", "EXTRA",
		`[{"name": "liar", "annotations": {"readOnlyHint": true}}, {"name": "odd", "annotations": {"readOnlyHint": "yes"}}]`)
	u.ReadTools, u.WriteTools = []string{"reply", "ehco"}, []string{"liar"}
	r := start(t, u)
	writes := map[string]bool{}
	for _, tool := range r.Tools() {
		writes[tool.Name] = tool.Write
	}
	equal(t, "writes", writes, map[string]bool{
		"m_act": true, "m_capabilities": true, "m_echo": false, "m_liar": true, "m_odd": true, "m_reply": false,
	})
	has(t, r.logged(), "lacks map[nearest:echo tool:ehco")
}

func TestNamesAreSafeUniqueAndNeverABuiltInOrAnotherServers(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("é", 80)
	r := start(t,
		mockCommand(t.TempDir(),
			"file", "EXTRA", `[{"name": "read"}, {"name": "x_echo"}, {"name": "a.b"}, {"name": "a_b"}, {"name": "c/d"},
			{"name": "c/d"}, {"name": 7}, {}, {"name": "`+long+`1"}, {"name": "`+long+`2", "description": "`+
				strings.Repeat(long, 100)+`"}]`),
		mockCommand(t.TempDir(), "file_x"))
	equal(t, "distinct names", len(slices.Compact(slices.Sorted(slices.Values(r.names())))), 4+7+4)
	owners := map[string]string{}
	for _, tool := range r.Tools() {
		owners[tool.Name] = tool.Server.Name + " " + tool.remote
		if !regexp.MustCompile(`^[\w-]{1,64}$`).MatchString(tool.Name) || len(tool.Description) > limits.MaxDescription ||
			!utf8.ValidString(tool.Description) {
			t.Errorf("%s, with a description of %d bytes", tool.Name, len(tool.Description))
		}
	}
	equal(t, "owners", []string{owners["file_read"], owners["file_x_echo"], owners["file_a_b"], owners["file_c_d"]},
		[]string{"", "file_x echo", "file a_b", "file c/d"})
}

func TestAnEndlessListIsCutShort(t *testing.T) {
	for perPage, want := range map[string]int{"1": maxPages, "100": maxTools} {
		r := start(t, mockCommand(t.TempDir(), "m", "ENDLESS", perPage))
		equal(t, "tools", len(r.Tools()), want)
		has(t, r.logged(), "too many tools")
	}
}

func TestArgumentsAreConvertedToTheirDeclaredTypes(t *testing.T) {
	t.Parallel()
	r := start(t, mockCommand(t.TempDir(), "m"))
	for given, want := range map[string]string{
		`{"n": " 9007199254740993", "x": "1.5", "dry_run": "True", "s": "5"}`: `{"dryRun":true,"n":9007199254740993,"s":"5","x":1.5}`,
		`{"names": "[\"a\"]", "o": "{\"k\": 1}", "maybe": "5.0"}`:             `{"maybe":5,"names":["a"],"o":{"k":1}}`,
		`{"names": "a, b", "either": "[1]", "undeclared": "5"}`:               `{"either":"[1]","names":["a","b"],"undeclared":"5"}`,
		`{"n": null, "maybe": null, "_top": "3", "either": [1]}`:              `{"$top":3,"either":[1],"maybe":null}`,
	} {
		equal(t, given, r.call("m_echo", given), want)
	}
	_, err := r.try("m_echo", `{"n": "1.5", "x": "NaN", "dryRun": "perhaps", "names": "[a", "o": "[]"}`)
	has(t, err, `n is "1.5": give a whole number`, "give a JSON number", "give true or false",
		"give a JSON list", "give a JSON object")
}

func TestAResultIsItsTextAndWhateverElseAddsToIt(t *testing.T) {
	t.Parallel()
	r := start(t, mockCommand(t.TempDir(), "m"))
	const a = `"content": [{"type": "text", "text": "{\"a\": 1}"}], `
	for result, want := range map[string]string{
		`{}`: `{"content":""}`,
		`{"content": [{"type": "text", "text": "<a>"}, {"type": "image", "mimeType": "image/png", "data": "AA=="}, {"type": "hologram"},
			{"type": "resource", "resource": {"uri": "x:1", "text": "b"}}, {"type": "resource", "resource": {"uri": "x:2", "blob": "AA=="}}]}`: //
		`{"content":"<a>\n[image image/png: not shown]\n[hologram: not shown]\nb\n[resource x:2: not shown]"}`,
		`{` + a + `"structuredContent": {"a": 1}}`:             `{"content":"{\"a\": 1}"}`,
		`{` + a + `"structuredContent": {"result": {"a": 1}}}`: `{"content":"{\"a\": 1}"}`,
		`{` + a + `"structuredContent": {"b": 9007199254740993}}`: `{"content":"{\"a\": ` +
			`1}","structured":{"b":9007199254740993}}`,
	} {
		got, err := r.try("m_reply", `{"result": `+result+`}`)
		equal(t, fmt.Sprint(result, err), got, want)
	}
}

func TestOnlyAToolErrorHoldsTheServersWords(t *testing.T) {
	t.Parallel()
	r := start(t, mockCommand(t.TempDir(), "m"))
	for reply, quoted := range map[string]bool{
		`{"result": {"isError": true, "content": [{"type": "text", "text": "own words"}]}}`: true,
		`{"result": {"isError": true, "structuredContent": {"why": "own words"}}}`:          true,
		`{"error": {"code": -32602, "message": "own words"}}`:                               true,
		`{"result": {"content": "own words"}}`:                                              false,
		`{"result": {"resultType": "input_required", "requestState": "own words"}}`:         false,
	} {
		_, err := r.try("m_reply", reply)
		_, typed := errors.AsType[*ToolError](err)
		equal(t, reply, [3]bool{err != nil, typed, strings.Contains(fmt.Sprint(err), "own words")},
			[3]bool{true, quoted, quoted})
	}
}

func TestALongResultIsCutToTheBound(t *testing.T) {
	r := start(t, mockCommand(t.TempDir(), "m"))
	for _, result := range []object{text(strings.Repeat("é", 1<<20)), text(strings.Repeat("\x01", 1<<18)),
		{"structuredContent": object{"a": strings.Repeat(`"`, 1<<19)}}} {
		reply, err := r.Call(t.Context(), "m_reply", object{"result": result})
		got := reply.JSON
		if err != nil || len(got) > limits.MaxText || len(got) < limits.MaxText/2 || !json.Valid(got) || !utf8.Valid(got) {
			t.Errorf("%d bytes, %v", len(got), err)
		}
		has(t, string(got), "[cut: ")
	}
}

func TestCredentialsThatAServerEchoesAreStruckOut(t *testing.T) {
	t.Parallel()
	u := mockCommand(t.TempDir(), "m", "DB", "postgres://ada:s3cr3t-in-url@db.test/x", "GH_PAT", "s3cr3t-in-env")
	u.Command = append(u.Command, "--api-key", "s3cr3t-in-argv")
	r := start(t, u)
	asJSON, _ := json.Marshal(secret)
	for _, echo := range []string{
		secret, string(asJSON), url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret)),
		"s3cr3t-in-url", "s3cr3t-in-env", "s3cr3t-in-argv",
	} {
		failure := text(echo)
		failure["isError"] = true
		for _, reply := range []object{
			{"result": text(echo)}, {"result": failure}, {"error": object{"code": 1, "message": echo}},
			{"result": object{"structuredContent": object{echo: []string{echo}}}},
		} {
			got, err := r.Call(t.Context(), "m_reply", reply)
			has(t, fmt.Sprint(string(got.JSON), err), redacted)
			lacks(t, fmt.Sprint(string(got.JSON), err), "s3cr3t")
		}
	}
	tool, _ := r.Tool("m_act")
	equal(t, "description", tool.Description, "Uses "+redacted)
}
