package e2e

import "testing"

func TestAGeneratedTaskThatMustWriteDoesSoOrFails(t *testing.T) {
	t.Parallel()
	r, lead := recipeRig(t, setup{})
	start := func(keys string) string {
		definition := "kind: dag\nname: f\ntasks: [{id: scout, mandate: Plan, generates_tasks: true, " + keys + "}]"
		flow := lead.call("flow_start", "flow_definition", definition).at("flow_id").String()
		r.job("scout").answer(`[{"id": "fix", "specialist": "debugger", "mandate": "Fix it", "tools": ["file_write"]}]`)
		return flow
	}
	refused := lead.call("flow_result", "flow_id", start(""))
	is(t, refused.at("status"), "partial")
	has(t, refused, "asks to change files", "the task that generated")

	flow := start("operations: [read, write]")
	fix := r.job("fix")
	fix.call("file_write", "path", "new.txt", "content", "fixed")
	fix.answer("done")
	is(t, lead.call("flow_result", "flow_id", flow).pick("status", "files_changed"), "completed 1")
}
