package chat

import (
	"encoding/json"
	"fmt"
	"slices"
)

// The modes of a Request's ToolChoice.
const (
	ChoiceAuto     = "auto"
	ChoiceNone     = "none"
	ChoiceRequired = "required"
)

// Offer is the tools that a client offers its model, in any protocol. Only functions, which
// the client runs, reach the model. One that its provider ran would be a way out of the sandbox.
type Offer struct {
	Functions []Function
	Others    []string // the types of the rest

	Mode   string // if it is none of the modes, it is the type of another tool that must be used
	Forced string // the tool that must be called, if one must
}

// SetTools gives r the functions of o. It refuses a request that is pointless without the
// other tools, since a model would make up what they had found.
func (r *Request) SetTools(o Offer) error {
	isForced := func(f Function) bool { return f.Name == o.Forced }
	switch {
	case len(o.Others) > 0 && len(o.Functions) == 0:
		return errNotAFunction(o.Others[0])
	case !slices.Contains([]string{"", ChoiceAuto, ChoiceNone, ChoiceRequired}, o.Mode):
		return errNotAFunction(o.Mode)
	case len(o.Others) > 0 && o.Forced != "" && !slices.ContainsFunc(o.Functions, isForced):
		return errNotAFunction(o.Forced)
	}
	r.Tools, r.ToolChoice = nil, nil
	for _, f := range o.Functions {
		r.Tools = append(r.Tools, Tool{Type: "function", Function: f})
	}
	if o.Forced != "" {
		r.ToolChoice = mustMarshal(Object{"type": "function", "function": Object{"name": o.Forced}})
	} else if o.Mode != "" {
		r.ToolChoice = mustMarshal(o.Mode)
	}
	return nil
}

func errNotAFunction(tool string) error {
	return fmt.Errorf("the tool %.64q is not available: navrad passes on only tools that have a schema and that "+
		"the client runs, and none that the model's provider would, such as web search", tool)
}

// SchemaFormat returns the ResponseFormat that asks for JSON of a schema.
func SchemaFormat(name string, schema json.RawMessage, strict bool) json.RawMessage {
	return mustMarshal(Object{
		"type": "json_schema", "json_schema": Object{"name": name, "schema": schema, "strict": strict},
	})
}

// mustMarshal is for values that are made of strings and of JSON that has been read.
func mustMarshal(v any) json.RawMessage {
	data, _ := json.Marshal(v)
	return data
}
