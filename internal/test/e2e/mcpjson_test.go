package e2e

import (
	"regexp"
	"testing"
)

func TestAnMCPFileCountsOnlyIfTheOperatorNamesIt(t *testing.T) {
	t.Parallel()
	url := regexp.MustCompile(`http://[^"]+`).FindString(echoServer(t))
	files := map[string]string{
		"work/.mcp.json": `{"mcpServers": {"echo": {"type": "http", "url": "` + url + `?v=${TEST_KEY}", "note": ""}}}`,
	}
	model := agreeable(t).as("scripted")
	lacks(t, start(t, setup{files: files, rest: model}).lead().tools(), "echo_back")

	r := start(t, setup{puppets: true, files: files, rest: "[[upstream]]\nfile = 'work/.mcp.json'\n" + model})
	has(t, r.logs.FilterMessageSnippet("a list of servers").All()[0].ContextMap(), "echo.note: is ignored")
	lead := r.lead()
	lead.awaitTool("echo_back")
	w := r.hire(lead, lead.team(), "w", "tools", []string{"echo_back", "file_read"})
	has(t, w.call("echo_back", "text", "hello "+getenv("TEST_KEY")), "hello [redacted]")
	w.refused("file_read", "path", ".mcp.json")
}
