package persona

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"navrad/internal/text/textfile"
)

var (
	frontMatter = regexp.MustCompile(`(?s)\A(\s*---[ \t]*\n.*?)(?m:^---[ \t]*$)(.*)`)

	// bareDescription is one without quotes that no indented line carries on.
	bareDescription = regexp.MustCompile(`(?m)^description:[ \t]+([^\s"'|>].*)\n+(?:\S|\z)`)

	// toolRule is a tool's name, which may be narrowed as in Bash(git diff *).
	toolRule = regexp.MustCompile(`([^\s,(]+)(\([^)]*\))?`)

	upstreamTool = regexp.MustCompile(`^mcp__([\w-]+?)__([\w-]+)$`)

	// upstreamServer stands for all of a server's tools.
	upstreamServer = regexp.MustCompile(`^mcp__([\w-]+?)(?:__\*)?$`)
)

// counterparts are navrad's tools for each of Claude Code's.
var counterparts = map[string][]string{
	"Read": {"file_read"}, "Grep": {"file_grep"}, "Glob": {"file_tree"}, "LS": {"file_tree"},
	"Write": {"file_write"}, "Edit": {"file_edit"}, "MultiEdit": {"file_edit"}, "Bash": {"exec_run"},
	"Agent": {"flow_escalate", "flow_status", "flow_result"}, "Task": {"flow_escalate", "flow_status", "flow_result"},
	"AskUserQuestion": {"team_ask"},
}

// ToolPatterns are names of tools, each of which may end in a * for any rest.
type ToolPatterns []string

// Has reports whether a pattern matches a tool.
func (all ToolPatterns) Has(tool string) bool {
	return slices.ContainsFunc(all, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return pattern == tool || isPrefix && strings.HasPrefix(tool, prefix)
	})
}

// subagent is the front matter of a Claude Code subagent, whose prompt follows it.
type subagent struct {
	Name        string    `yaml:"name"`
	Description string    `yaml:"description"`
	Tools       *toolList `yaml:"tools"`
	Disallowed  *toolList `yaml:"disallowedTools"`
}

func readSubagent(text []byte, ignore ignore) ([]personaDoc, error) {
	parts := frontMatter.FindStringSubmatch(textfile.LF(string(text)))
	if parts == nil {
		return nil, errors.New(`is not read: a Markdown persona begins with its name, between two lines of "---"`)
	}
	var agent subagent
	err := decodeNext(yaml.NewDecoder(strings.NewReader(quoteDescription(parts[1]))), &agent, ignore)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if strings.TrimSpace(agent.Name) == "" {
		return nil, errors.New("name is missing")
	}
	denied := ToolPatterns(agent.Disallowed.translate(true, ignore))
	prompt := strings.TrimSpace(parts[2])
	firstLine, _, _ := strings.Cut(prompt, "\n")
	return []personaDoc{{
		Name: agent.Name, Mandate: cmp.Or(agent.Description, firstLine), instructions: prompt,
		tools: slices.DeleteFunc(agent.Tools.translate(false, ignore), denied.Has), denied: denied,
	}}, nil
}

// quoteDescription makes YAML of the descriptions that Claude Code writes, which hold ": " and have no quotes.
func quoteDescription(header string) string {
	at := bareDescription.FindStringSubmatchIndex(header)
	if at == nil {
		return header
	}
	from, to := at[2], at[3]
	return header[:from] + "'" + strings.ReplaceAll(header[from:to], "'", "''") + "'" + header[to:]
}

// toolList is a list of Claude Code's tools, or one line of them.
type toolList struct {
	text string
	line int
}

func (l *toolList) UnmarshalYAML(node *yaml.Node) error {
	items := []string{node.Value}
	if node.Kind != yaml.ScalarNode && node.Decode(&items) != nil {
		return typeError(node, "write tools as Read, Grep")
	}
	l.text, l.line = strings.Join(items, ", "), node.Line
	return nil
}

// translate returns navrad's names for the tools, or nil if the list is absent or allows all. A rule
// for a part of a tool cannot be kept to, so it allows none of that tool, and denies all of it.
func (l *toolList) translate(denies bool, ignore ignore) []string {
	if l == nil || l.text == "*" && !denies {
		return nil
	}
	tools := []string{}
	for _, rule := range toolRule.FindAllStringSubmatch(l.text, -1) {
		name, narrowed := rule[1], rule[2] != ""
		own := counterparts[name]
		if parts := upstreamTool.FindStringSubmatch(name); parts != nil {
			own = []string{parts[1] + "_" + parts[2]}
		} else if parts := upstreamServer.FindStringSubmatch(name); parts != nil && denies {
			own = []string{parts[1] + "_*"}
		} else if (name == "*" || name == "mcp__*") && denies { // the safer reading of the second
			own = []string{"*"}
		}
		switch {
		case own == nil:
			ignore(l.line, fmt.Sprintf("the tool %.80q is ignored, since navrad has none like it", name))
		case narrowed:
			ignore(l.line, fmt.Sprintf("navrad cannot grant a part of %s, so the persona goes without it", name))
		}
		if denies || !narrowed {
			tools = append(tools, own...)
		}
	}
	slices.Sort(tools)
	return slices.Compact(tools)
}
