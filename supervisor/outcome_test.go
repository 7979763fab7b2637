package supervisor_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"navrad/internal/protocol/chat"
	"navrad/sandbox"
	"navrad/supervisor/taskboard"
	"navrad/token"
)

// The agent exits 0 whatever its model says.
func TestAnOutsideAgentsLastCallDecidesItsEndingThroughARestartToo(t *testing.T) {
	const agent = "[images.box]\nimage = \"alpine\"\n[agents.mine]\ncommand = [\"sh\"]\n"
	for name, c := range map[string]struct {
		status             int
		text, finish, want string
	}{
		"an answer":          {http.StatusOK, "All is well.", "stop", "done"},
		"a refusal":          {http.StatusBadRequest, "", "", "failed model_error"},
		"an unreadable call": {http.StatusOK, `<tool_call>{"name": "read", "argu`, "stop", "failed model_error"},
		"silence":            {http.StatusOK, "", "stop", "failed model_error"},
		"half an answer":     {http.StatusOK, "All is", "length", "failed reply_cap"},
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", restart ", restart), func(t *testing.T) {
				server := &modelServer{}
				server.answerWith(func(w http.ResponseWriter, _ string) bool {
					w.WriteHeader(c.status)
					fmt.Fprintf(w, `{"choices": [{"finish_reason": %q, "message": {"content": %q}}]}`, c.finish, c.text)
					return true
				})
				withRig(t, settings{models: served + agent, network: server}, func(t *testing.T, r *rig) {
					r.driver.Run = func(context.Context, sandbox.Spec, sandbox.Command) sandbox.Outcome {
						return sandbox.Outcome{}
					}
					team := r.lead.createTeam(time.Hour)
					spec := teammateSpec("w", token.Grant{
						Operations: []string{"write", "exec"}, Tools: []string{"exec_run", "file_write"},
					})
					spec.Model, spec.Agent, spec.Image = "served", "mine", "box"
					_, err := r.lead.call(team).Add(t.Context(), spec, nil)
					must(t, err)
					_, err = r.lead.call(team).Message(t.Context(), "w", "work", taskboard.Check{})
					must(t, err)
					w := r.nextEditor("w")
					caller, err := w.identify()
					must(t, err)
					_, _ = r.supervisor.Complete(t.Context(), caller, chat.Request{
						Messages: []chat.Message{chat.NewMessage(chat.User, "work")},
						Tools:    []chat.Tool{{Type: "function", Function: chat.Function{Name: "read"}}},
					}, nil)
					if restart {
						r.restart()
					}
					w.answer(`{"output": "I am done."}`)
					pass(10 * time.Second)
					equal(t, r.lead.standing(team, "w"), c.want)
				})
			})
		}
	}
}
