package projects

import (
	"regexp"
	"strings"

	"navrad/supervisor/taskboard"
)

// Finding is what a run of the check shows about a project's tests.
type Finding string

// The findings.
const (
	Pass      Finding = "passed"
	SomeFail  Finding = "tests_failed"
	CannotRun Finding = "could_not_run"
	Unclear   Finding = "unclear" // the check started and did not pass, and it reports no test
)

var (
	// notLoaded is how runners say that they never got as far as some of the tests.
	notLoaded = regexp.MustCompile(strings.Join([]string{
		`\[(setup|build) failed\]`, `(?m)^go: .*(requires go|updates to go.mod)`,
		`errors? during collection`, `ImportError while loading conftest`, `no tests ran`, `unrecognized arguments`,
		`Cannot find (module|package)`, `No tests? (files )?found`, `Test suite failed to run`,
		`could not compile`, `but --offline was specified`, `you're using offline mode`,
	}, "|"))

	// testFailed is how they report a test that ran and failed.
	testFailed = regexp.MustCompile(strings.Join([]string{
		`--- FAIL: `, `(?m)^FAIL: `, `\b[1-9]\d* (tests? )?(failed|failing)\b`, `FAILED \((failures|errors)=`,
		`(?m)^(#|ℹ) fail [1-9]`, `(?m)^\s*not ok \d`,
	}, "|"))
)

// Read tells tests that fail from tests that could not run.
func Read(v taskboard.Verdict) Finding {
	switch {
	case v.Passed():
		return Pass
	case v.Status == taskboard.CheckError, notLoaded.MatchString(v.Output):
		return CannotRun
	case v.Status == taskboard.CheckFailed && testFailed.MatchString(v.Output):
		return SomeFail
	}
	return Unclear
}
