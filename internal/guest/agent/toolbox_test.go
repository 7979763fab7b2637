package agent

import (
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

func TestASchemaKeepsEachDigitOfItsNumbers(t *testing.T) {
	for _, number := range []string{"12", "9007199254740993", "123456789.123456789"} {
		tools := server.NewMCPServer("test", "1")
		schema := `{"type": "object", "properties": {"n": {"type": "number", "maximum": ` + number + `}}}`
		tools.AddTool(mcp.NewToolWithRawSchema("count", "", json.RawMessage(schema)), nil)
		listening := httptest.NewServer(server.NewStreamableHTTPServer(tools, server.WithStateLess(true)))
		defer listening.Close()
		r := newRig(t, says("done"))
		r.Endpoint = listening.URL
		r.wantOutput("done")
		if got := encode(r.requests[0].Tools); !strings.Contains(got, `"maximum":`+number+",") {
			t.Errorf("%s became %s", number, got)
		}
	}
}
