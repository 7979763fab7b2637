package responses

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"navrad/internal/protocol/chat"
)

// The kinds of tool that a client runs. The model sees each as a plain function.
const (
	functionTool = "function"
	customTool   = "custom"      // takes free text
	searchTool   = "tool_search" // finds more tools
)

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	Execution   string          `json:"execution"` // of a search
	Tools       []tool          `json:"tools"`     // of a namespace
	Format      struct {
		Syntax     string `json:"syntax"`
		Definition string `json:"definition"`
	} `json:"format"` // of a custom tool
}

// toolRef is a tool as the client knows it.
type toolRef struct{ kind, namespace, name string }

// toolbox gathers a request's tools, wherever in it they are, and names them for the model.
type toolbox struct {
	offer  chat.Offer
	byName map[string]toolRef // those that are offered
}

func newToolbox() *toolbox { return &toolbox{byName: map[string]toolRef{}} }

// add offers tools, each only once, and returns their names.
func (b *toolbox) add(namespace string, tools []tool) (names []string) {
	for _, t := range tools {
		switch {
		case t.Type == "namespace" && namespace == "" && t.Name != "":
			if len(t.Tools) > 0 && t.Description != "" { // said once, since a namespace may have very many
				t.Tools[0].Description = strings.TrimSpace(t.Description + "\n\n" + t.Tools[0].Description)
			}
			names = append(names, b.add(t.Name, t.Tools)...)
		case t.Type == functionTool, t.Type == customTool:
			names = append(names, b.addOne(toolRef{t.Type, namespace, t.Name}, t))
		case t.Type == searchTool && t.Execution == "client":
			names = append(names, b.addOne(toolRef{kind: searchTool, name: searchTool}, t))
		default:
			b.offer.Others = append(b.offer.Others, t.Type)
		}
	}
	return names
}

func (b *toolbox) addOne(ref toolRef, t tool) string {
	f := chat.Function{Name: b.nameOf(ref), Description: t.Description, Parameters: t.Parameters}
	if _, offered := b.byName[f.Name]; offered {
		return f.Name
	}
	if string(f.Parameters) == "null" {
		f.Parameters = nil
	}
	if ref.kind == customTool {
		f.Parameters = json.RawMessage(inputSchema)
		f.Description += "\n\nPut the whole of this tool's text in the argument named input."
		if t.Format.Definition != "" {
			f.Description += " It must match this " + t.Format.Syntax + " grammar:\n" + t.Format.Definition
		}
	}
	b.byName[f.Name] = ref
	b.offer.Functions = append(b.offer.Functions, f)
	return f.Name
}

// maxName is the longest name of a function that every provider takes.
const maxName = 64

var notInName = regexp.MustCompile(`[^\w-]`)

// nameOf returns what the model calls a tool: NAMESPACE__NAME, unless that is too long or is another's.
func (b *toolbox) nameOf(ref toolRef) string {
	name := ref.name
	if ref.namespace != "" && ref.namespace != "functions" { // which is the default one
		name = strings.TrimSuffix(ref.namespace[:min(len(ref.namespace), maxName)], "__") + "__" + name
	}
	name = notInName.ReplaceAllString(name, "_")
	if other, taken := b.byName[name]; len(name) > maxName || taken && !other.is(ref) {
		digest := sha256.Sum256(fmt.Appendf(nil, "%.256q", []string{ref.kind, ref.namespace, ref.name}))
		suffix := fmt.Sprintf("_%.4x", digest)
		name = name[max(len(name)+len(suffix)-maxName, 0):] + suffix
	}
	return name
}

// is allows for a client that leaves the default namespace out of a call.
func (r toolRef) is(other toolRef) bool {
	isDefault := func(namespace string) bool { return namespace == "" || namespace == "functions" }
	return r.kind == other.kind && r.name == other.name &&
		(r.namespace == other.namespace || isDefault(r.namespace) && isDefault(other.namespace))
}

// choose reads a request's tool_choice.
func (b *toolbox) choose(choice json.RawMessage) {
	var named struct{ Type, Name, Namespace, Mode string }
	if chat.Unmarshal(choice, &b.offer.Mode) == nil || chat.Unmarshal(choice, &named) != nil {
		return
	}
	switch named.Type {
	case functionTool, customTool:
		b.offer.Forced = b.nameOf(toolRef{named.Type, named.Namespace, named.Name})
	case "allowed_tools":
		b.offer.Mode = named.Mode
	default:
		b.offer.Mode = named.Type
	}
}

func describeFound(names []string) string {
	if len(names) == 0 {
		return "No tools were found."
	}
	return "These tools can now be called: " + strings.Join(names, ", ")
}

const inputSchema = `{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}`

// wrapInput returns the arguments that stand for a custom tool's text.
func wrapInput(input any) string {
	var arguments strings.Builder
	encoder := json.NewEncoder(&arguments)
	encoder.SetEscapeHTML(false)                    // or the model would copy the escapes
	_ = encoder.Encode(chat.Object{"input": input}) // it came from JSON
	return strings.TrimSpace(arguments.String())
}

// unwrapInput is the reverse of wrapInput. Other arguments go to the tool as they are, for it to judge.
func unwrapInput(arguments string) string {
	var wrapped struct{ Input *string }
	if chat.Unmarshal([]byte(arguments), &wrapped) != nil || wrapped.Input == nil {
		return arguments
	}
	return *wrapped.Input
}
