package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

// pictureFiles returns a key for a mock and a small picture, and that as a model is sent it.
func pictureFiles(t *testing.T) (files map[string]string, encoded string) {
	var picture bytes.Buffer
	must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 3, 2))))
	files = map[string]string{"model.key": "sk-test-key", "work/shot.png": picture.String()}
	return files, base64.StdEncoding.EncodeToString(picture.Bytes())
}

func TestEachProviderGetsItsReasoningBackThroughAToolLoop(t *testing.T) {
	t.Parallel()
	for name, d := range dialects {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files, picture := pictureFiles(t)
			mock := serveDialect(t, d, []string{"src/auth.go", "shot.png", "src/auth.go"}, func(r *http.Request, _ int) {
				is(t, r.Header.Get("X-Tenant"), "acme")
			})
			r := start(t, setup{files: files, rest: mock.as("m", "reasoning_effort = 'high'", "headers = {X-Tenant = 'acme'}")})
			lead := r.lead()
			team := lead.team()
			lead.assign(team, "w", "What does it do?", "model", "m")
			is(t, lead.result(team, "w").pick("status", "output"), "done "+providerAnswer)
			is(t, lead.member(team, "w").pick("iterations", "tokens_used"), "4 440")

			bodies, refusals := mock.seen()
			for _, refusal := range refusals {
				has(t, refusal, "tool_choice")
			}
			is(t, len(refusals) <= 1, true)
			last := bodies[len(bodies)-1]
			has(t, last, "hunter2", picture, `"high"`)
			is(t, strings.Count(last, "Pondering"), 3)
			is(t, []doc{parse(last).at("temperature"), parse(last).at("options", "temperature")}, "[<nil> <nil>]")
			lacks(t, r.navrad("logs", team, "w", "--json").stdout, picture)
		})
	}
}

func TestReasoningOutlastsTheDaemon(t *testing.T) {
	t.Parallel()
	held := make(chan struct{})
	var once sync.Once
	mock := serveDialect(t, dialects["Claude"], []string{"src/auth.go", "src/auth.go"}, func(r *http.Request, step int) {
		if step == 2 {
			once.Do(func() { close(held); <-r.Context().Done() })
		}
		select {
		case <-held:
			if step == listing { // so that the agent asks again before the new daemon has adopted it
				time.Sleep(2 * time.Second)
			}
		default:
		}
	})
	files, _ := pictureFiles(t)
	r := start(t, setup{image: "navra-agent", files: files, rest: mock.as("m")})
	lead := r.lead()
	team := lead.team()
	lead.assign(team, "w", "What does it do?", "model", "m")
	receive(t, held)
	r.restart()

	is(t, lead.result(team, "w").pick("status", "output"), "done "+providerAnswer)
	bodies, refusals := mock.seen()
	is(t, []any{len(bodies), refusals}, "[4 []]")
	is(t, bodies[3], bodies[2])
	is(t, strings.Count(bodies[3], `"signature"`), 2)
}

func TestCompactionSendsNoThoughtAfterAPromptThatHasChanged(t *testing.T) {
	t.Parallel()
	files, _ := pictureFiles(t)
	var reads []string
	for i := range 8 {
		reads = append(reads, fmt.Sprint("long", i))
		files["work/"+reads[i]] = strings.Repeat(reads[i]+" is a line.\n", 300)
	}
	mock := serveDialect(t, dialects["Claude"], reads, nil)
	lead := start(t, setup{files: files, rest: mock.as("m", "context_size = 12000")}).lead()
	team := lead.team()
	lead.assign(team, "w", "What does it do?", "model", "m", "tools", []string{"file_read"})
	is(t, lead.result(team, "w").pick("status", "output"), "done "+providerAnswer)

	bodies, refusals := mock.seen()
	is(t, refusals, "[]")
	resumed := false // thoughts from after a compaction go back again
	for _, body := range bodies {
		resumed = resumed || strings.Contains(body, "Result removed") && strings.Count(body, `"signature"`) > 1
	}
	is(t, resumed, true)
}

func TestAModelThatCannotSeeIsToldSoAndALeadIsShownTheImage(t *testing.T) {
	t.Parallel()
	files, picture := pictureFiles(t)
	files["work/huge.png"] = files["work/shot.png"] + strings.Repeat("\x00", 2<<20)
	model := script(t, coder(map[string][]reply{"look": {calls("file_read", "path", "shot.png")}}))
	r := start(t, setup{files: files, rest: model.as("blind")})
	lead := r.lead()
	team := lead.team()
	lead.assign(team, "w", "[look]")
	is(t, lead.result(team, "w").at("status"), "done")
	has(t, model.seen()[1].results(), "it is an image", "not known to see", `vision = true in [models."blind"]`)
	lacks(t, model.heard(), picture)

	read := post(t.Context(), r.url()+"/mcp", lead.token, object{
		"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": object{
			"name": "file_read", "arguments": object{"path": "shot.png"},
		},
	})
	is(t, parse(read.text).at("result", "content", 1).pick("type", "mimeType", "data"), "image image/png "+picture)
	has(t, lead.refused("file_read", "path", "huge.png"), "over 1536 KiB", "smaller copy")
}

func TestModelsAreTriedByTheDaemonAndAFailureSaysWhatToChange(t *testing.T) {
	t.Parallel()
	able := script(t, func(req request) reply {
		if results := req.results(); len(results) > 0 {
			return says(results[0])
		}
		return calls("file_read", "path", "notes.txt")
	})
	r := start(t, setup{rest: able.as("able") + agreeable(t).as("idle")})
	has(t, r.navrad("models").stdout, "able", "idle", "available")
	is(t, len(able.seen()), 0)

	tried := r.navrad("models", "--test")
	is(t, tried.code, 1)
	has(t, tried.stdout, "ok in", `idle: it made no call, and said "ok"`, "fix: ")
	is(t, parse(r.navrad("models", "--test", "--json", "able").stdout).at(0, "test").pick("status", "tokens"), "ok 220")
	has(t, r.navrad("models", "abel").stderr, `no model "abel"`, "able, idle")
}
