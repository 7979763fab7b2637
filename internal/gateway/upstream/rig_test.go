package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"navrad/internal/config"
	"navrad/internal/test/poll"
)

const secret = "s3cr3t/\"key\"+<1>"

var daemonEnv = map[string]string{
	"PATH": os.Getenv("PATH"), "HOME": "/home/ada", "API_TOKEN": secret, "MODEL_KEY": "not-for-servers",
}

func getenv(name string) string { return daemonEnv[name] }

// mockCommand is the test binary as a server in dir, with variables as NAME, VALUE pairs.
func mockCommand(dir, name string, env ...string) config.Upstream {
	self, _ := os.Executable()
	u := config.Upstream{
		Name: name, Command: []string{self}, Dir: dir, PassEnv: []string{"API_TOKEN"}, TimeoutSecs: 30,
		Env: map[string]string{"ROLE": "server", "GORACE": "atexit_sleep_ms=0"},
	}
	for i := 0; i < len(env); i += 2 {
		u.Env[env[i]] = env[i+1]
	}
	return u
}

type rig struct {
	*Set
	t    *testing.T
	logs *observer.ObservedLogs
}

// start returns once no server is still starting. At the end it checks the log for the secret.
func start(t *testing.T, servers ...config.Upstream) rig {
	t.Helper()
	core, logs := observer.New(zap.DebugLevel)
	set, err := Start(t.Context(), servers, Options{
		Getenv: getenv, Log: zap.New(core), Reserved: []string{"file_read"},
	})
	if err != nil {
		t.Fatal(err)
	}
	r := rig{set, t, logs}
	t.Cleanup(func() {
		set.Close()
		lacks(t, r.logged(), "s3cr3t")
	})
	eventually(t, "the start", func() bool { return !strings.Contains(fmt.Sprint(set.Down()), errStarting.Error()) })
	return r
}

func (r rig) logged() string {
	var all strings.Builder
	for _, entry := range r.logs.All() {
		fmt.Fprintln(&all, entry.Message, entry.ContextMap())
	}
	return all.String()
}

func (r rig) names() (names []string) {
	for _, tool := range r.Tools() {
		names = append(names, tool.Name)
	}
	return names
}

func (r rig) try(tool, arguments string) (string, error) {
	var args object
	if err := decode([]byte(arguments), &args); err != nil {
		r.t.Errorf("%s: %v", arguments, err)
	}
	result, err := r.Call(r.t.Context(), tool, args)
	return string(result.JSON), err
}

// call returns the content of a call that must succeed.
func (r rig) call(tool, arguments string) string {
	r.t.Helper()
	result, err := r.try(tool, arguments)
	var a answer
	if err != nil || json.Unmarshal([]byte(result), &a) != nil {
		r.t.Fatalf("%s %.200s = %.200s, %v\n%s", tool, arguments, result, err, r.logged())
	}
	return a.Content
}

func (r rig) awaitAnswer(tool string) {
	r.t.Helper()
	eventually(r.t, "an answer from "+tool, func() bool {
		_, err := r.try(tool, `{}`)
		return err == nil
	})
}

func (r rig) awaitTool(name string) {
	r.t.Helper()
	eventually(r.t, name, func() bool {
		_, ok := r.Tool(name)
		return ok
	})
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if !poll.Until(poll.Patience, done) {
		t.Fatalf("waited in vain for %s", what)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func has(t *testing.T, got any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%.2000s\nlacks %q", fmt.Sprint(got), want)
		}
	}
}

func lacks(t *testing.T, got any, unwanted string) {
	t.Helper()
	if strings.Contains(fmt.Sprint(got), unwanted) {
		t.Errorf("%.2000s\nhas %q", fmt.Sprint(got), unwanted)
	}
}

// playDaemon has its server fork, prints both their ids, and leaves the server hung.
func playDaemon() {
	ctx := context.Background()
	set, _ := Start(ctx, []config.Upstream{mockCommand(".", "m")}, Options{Getenv: getenv})
	set.servers[0].await(ctx, func(st state) bool { return st.session != nil })
	result, _ := set.Call(ctx, "m_act", object{"do": "fork"})
	fmt.Printf("%s\n", result.JSON)
	_, _ = set.Call(ctx, "m_act", object{"do": "hang"})
}
