package completions

import (
	"testing"

	"navrad/internal/protocol/chattest"
)

func TestOnlyFunctionsReachTheModel(t *testing.T) {
	const function, search = `{"type":"function","function":{"name":"a"}}`, `{"type":"builtin_function"}`
	const forced = `{"function":{"name":"a"},"type":"function"}`
	for fields, want := range map[string]string{
		`"tools":[` + function + `,` + search + `],"tool_choice":"required"`: `a "required"`,
		`"tools":[` + function + `],"tool_choice":` + forced:                 "a " + forced,
		`"tools":[` + function + `],"tool_choice":null`:                      "a ",
		`"tools":[` + function + `],"tool_choice":{"type":"web_search"}`:     "refused",
		`"tools":[` + search + `]`:                                           "refused",
	} {
		req, _, err := Read([]byte(`{"messages":[{"role":"user","content":"hi"}],` + fields + `}`))
		got := chattest.ToolNames(req) + " " + string(req.ToolChoice)
		if err != nil {
			got = "refused"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
}
