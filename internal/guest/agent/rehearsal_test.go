package agent

import (
	"bytes"
	"testing"

	"navrad/internal/protocol/assignment"
)

func TestARehearsalGoesAsFarAsAModelsAnswer(t *testing.T) {
	if report, err := rehearse(t.Context()); err != nil || report.Output != "Ready." {
		t.Fatalf("got %+v, %v", report, err)
	}
}

func TestARehearsalLeavesNoTraceInTheWork(t *testing.T) {
	r := newRig(t, says("done"))
	_, stdin, err := r.EncodePrivate()
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	getenv := func(name string) string { return assignment.Standby()[name] }
	code := Main(t.Context(), getenv, bytes.NewReader(stdin), &out, &out)
	_, cold, _ := r.main(t.Context())
	r.wantRequests(2)
	if code != 0 || out.String() != cold || encode(r.requests[0]) != encode(r.requests[1]) {
		t.Errorf("exit %d and %q after %+v, where a cold agent printed %q after %+v",
			code, &out, r.requests[0], cold, r.requests[1])
	}
}
