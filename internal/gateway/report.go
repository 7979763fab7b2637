package gateway

import (
	"encoding/json"
	"net/http"

	"navrad/internal/protocol/assignment"
	"navrad/internal/protocol/chat"
)

// report serves /v1/report.
func (p Parts) report(w http.ResponseWriter, r *http.Request) {
	var report assignment.Report
	if err := json.Unmarshal(takeBody(r), &report); err != nil {
		writeError(w, r, invalid("the body is not an agent's report: "+err.Error()))
	} else if err := p.Supervisor.Report(callerOf(r.Context()), report.Output); err != nil {
		writeError(w, r, failureOf(err, chat.Request{}))
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
}
