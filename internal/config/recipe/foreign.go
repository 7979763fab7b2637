package recipe

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"navrad/supervisor/taskboard"
)

// The keys of other programs' flows. None is passed over in silence.
var (
	// checkKeys would prove the work. A flow that went without them could report a success that its
	// author would not call one.
	checkKeys = []string{"check", "checks", "verification", "max_retries"}

	// localityKeys may keep the work on this host.
	localityKeys = []string{"locality", "model_url"}

	// unsupportedKeys would change what a flow does, if navrad read them where they stand.
	unsupportedKeys = []string{
		"success_criteria", "timeout_secs", "max_concurrent", "max_iterations", "max_tokens", "clearance", "tools",
		"operations", "image", "back_edges", "condition",
	}
)

// foreignKeys deals with the keys of a flow that no field has.
type foreignKeys struct {
	*problems
	warned map[string]bool
	local  bool // one was among localityKeys
}

func (f *foreignKeys) note(at keyPath, key, nearest string, _ []string) {
	switch {
	case slices.Contains(checkKeys, key) || nearest == "check":
		f.fail(at, "is not read here: a check is the key check, of the flow or of a task in a dag")
	case f.warned[key]:
	case slices.Contains(localityKeys, key):
		f.warn(at, "is not supported here, so the whole flow runs on local models")
		f.local = true
	case slices.Contains(unsupportedKeys, key):
		f.warn(at, "is not supported here, and the flow runs without it")
	case nearest != "":
		f.warn(at, "is ignored: did you mean %s?", nearest)
	default:
		f.warn(at, "is ignored")
	}
	f.warned[key] = true
}

// foreignCheck is a check in other programs' words.
type foreignCheck struct {
	Verification *yaml.Node `json:"verification"`
	MaxRetries   *int       `json:"max_retries"`
}

// translate adds to check what c says, and refuses what means something else.
func (c foreignCheck) translate(r *problems, at keyPath, check *taskboard.Check) {
	switch command := c.command(); {
	case asksNothing(c.Verification):
	case command == "":
		r.fail(at.key("verification"),
			"navrad proves work only by a command, and never by a model's opinion: write check: COMMAND, or remove it")
	case check.Command != "":
		r.fail(at.key("verification"), "is given beside check: keep one")
	default:
		check.Command = command
	}
	switch {
	case c.MaxRetries == nil, *c.MaxRetries == 0 && check.Command == "":
	case check.Command == "":
		r.fail(at.key("max_retries"),
			"has no check beside it, and only work that fails a check is tried again: add check: COMMAND, or remove it")
	case check.Retries != nil:
		r.fail(at.key("max_retries"), "is given beside retries: keep one")
	default:
		r.atLeast(at.key("max_retries"), c.MaxRetries, 0)
		check.Retries = c.MaxRetries
	}
}

// asksNothing reports whether a value is absent, empty or false.
func asksNothing(v *yaml.Node) bool {
	return v == nil || len(v.Content) == 0 && (isNull(v) || v.Value == "" || v.Tag == "!!bool" && v.Value == "false")
}

// command is "" unless the verification is {command: LINE}. Bare text may as well be prose.
func (c foreignCheck) command() string {
	v := c.Verification
	if v == nil || v.Kind != yaml.MappingNode || len(v.Content) != 2 || v.Content[0].Value != "command" {
		return ""
	}
	if line := resolve(v.Content[1]); !isNull(line) {
		return strings.TrimSpace(line.Value)
	}
	return ""
}
