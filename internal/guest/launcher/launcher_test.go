package launcher

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"navrad/internal/config/preset"
	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/limits"
)

// work runs a shell script as p's program, with a new HOME. The script "calls its model" by running call.
func work(t *testing.T, workspace string, p assignment.Program, script string) assignment.Report {
	t.Helper()
	home := t.TempDir()
	relay := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			if _, err := os.Stat(home + "/called"); err == nil {
				return
			}
			time.Sleep(time.Millisecond)
		}
	}))
	defer relay.Close()
	t.Setenv("HOME", home)
	const call = `call() { touch ~/called; until test -e .git/navra-session/latest && grep -q " $ATTEMPT" .git/navra-session/latest; do sleep 0.01; done; }; `
	p.Commands = [][]string{{"no-such-program"}, {"sh", "-c", call + script, "sh"}}
	l := launcher{relay: relay.URL, workspace: workspace, home: home, program: p}
	report, err := l.work(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestEachPresetsResultIsReadWhateverItsExitCode(t *testing.T) {
	const noEnd = "it exited without saying that it had finished"
	for _, c := range []struct{ preset, stdout, exit, answer, cause string }{
		{"claude-code", `{"type":"result","subtype":"success","is_error":false,"result":"Yes."}`, "0", "Yes.", ""},
		{"claude-code", `{"type":"result","subtype":"success","is_error":true,"result":"No."}`, "0", "", "No."},
		{"claude-code", `{"type":"result","is_error":false,"result":"Yes."}`, "1", "Yes.", "exit status 1"},
		{"claude-code", `Update now`, "0", "", noEnd + ": Update now"},
		{"codex", `{"type":"item.completed","item":{"type":"agent_message","text":"Hm."}}` + "\nnoise\n" +
			`{"type":"item.completed","item":{"type":"agent_message","text":"Yes."}}` + "\n" +
			`{"type":"item.completed","item":{"type":"reasoning","text":"No."}}` + "\n" + `{"type":"turn.completed"}`, "0", "Yes.", ""},
		{"codex", `{"type":"turn.failed","error":{"message":"No."}}`, "0", "", "No."},
		{"opencode", `{"type":"text","part":{"text":"Hm."}}` + "\n" + `{"type":"step_finish","part":{"reason":"tool-calls"}}`, "0", "Hm.", noEnd},
		{"opencode", `{"type":"error","error":{"name":"Odd"}}`, "0", "", `{"type":"error","error":{"name":"Odd"}}`},
		{"qwen-code", `{"type":"result","is_error":true,"error":{"message":"No."}}`, "0", "", "No."},
		{"mini-swe-agent", `{"info":{"exit_status":"Submitted","submission":"Yes.\n"}}`, "0", "Yes.", ""},
		{"mini-swe-agent", `{"info":{"exit_status":"LimitsExceeded"}}`, "0", "", "LimitsExceeded"},
	} {
		p, err := preset.Load(c.preset)
		if err != nil {
			t.Fatal(err)
		}
		script := `cat; exit ` + c.exit
		if p.ResultFile != "" {
			script = `cat > ~/` + p.ResultFile
		}
		got := work(t, t.TempDir(), assignment.Program{Preset: p, Prompt: c.stdout}, script)
		if got.Output != c.answer || got.Cause != c.cause || (got.Reason == "") != (c.cause == "") {
			t.Errorf("%s: %s: got %+v", c.preset, c.stdout, got)
		}
	}
}

func TestAPromptIsOnlyText(t *testing.T) {
	const prompt = "\"{{url}}\" $(echo x)\n{{home}}"
	p := assignment.Program{Prompt: prompt, ContextSize: 8000, Settings: map[string]string{"A": "the operator's"}}
	p.Env = map[string]string{"A": "the preset's", "B": "{{reply_size}}"}
	p.Files = map[string]string{"in/task": "{{prompt_json}}"}
	got := work(t, t.TempDir(), p, `cat - ~/in/task; echo " $A $B"`)
	if want := prompt + `"\"{{url}}\" $(echo x)\n{{home}}" the operator's 2000`; got.Output != want {
		t.Errorf("got %q, want %q", got.Output, want)
	}
}

func TestAnAnswerThatIsTooLongStaysTooLong(t *testing.T) {
	got := work(t, t.TempDir(), assignment.Program{}, `yes é | head -c 3000000`)
	if len(got.Output) <= limits.MaxText || len(got.Output) > 2*limits.MaxText {
		t.Errorf("it has %d bytes", len(got.Output))
	}
}

func TestWhatAProgramLeavesRunningIsNotWaitedFor(t *testing.T) {
	workspace := t.TempDir()
	got := work(t, workspace, assignment.Program{}, `(while test -d "$PWD"; do sleep 0.1; done) & echo Done.`)
	if got != (assignment.Report{Output: "Done."}) {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyTheSessionThatWasExpectedIsCarriedOn(t *testing.T) {
	workspace := t.TempDir()
	const talk = `echo $(cat) $1 >> ~/.state/log; call; cat ~/.state/log`
	for i, c := range []struct {
		agent  string
		after  int
		script string
		want   string
	}{
		{"a", 0, talk, "whole"},
		{"a", 1, talk, "whole,more --resume"},
		{"a", 1, talk, "whole"}, // it knows of an attempt that it should not
		{"b", 3, talk, "whole"},
		{"b", 4, `test -z "$1" || exit 1; ` + talk, "whole"}, // it cannot read its session
		{"b", 5, talk + "; exit 1", "whole,more --resume"},   // any later failure is its own
	} {
		p := assignment.Program{
			Name: c.agent, Attempt: i + 1, ResumeAfter: c.after, Prompt: "whole", ResumePrompt: "more",
			Settings: map[string]string{"ATTEMPT": string(rune('1' + i))},
			Preset:   assignment.Preset{Session: []string{".state"}, ResumeArgs: []string{"--resume"}},
		}
		if got := strings.ReplaceAll(work(t, workspace, p, c.script).Output, "\n", ","); got != c.want {
			t.Errorf("attempt %d: got %q, want %q", i+1, got, c.want)
		}
	}
	if files, _ := filepath.Glob(workspace + "/*"); len(files) != 1 || filepath.Base(files[0]) != ".git" {
		t.Errorf("the workspace has %v", files)
	}
}
