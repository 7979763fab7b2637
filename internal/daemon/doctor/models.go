package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"navrad/internal/config"
	"navrad/internal/config/persona"
	"navrad/internal/config/recipe"
	"navrad/internal/gateway/admin"
	"navrad/internal/gateway/upstream"
	"navrad/internal/model"
	"navrad/internal/workspace"
	"navrad/supervisor/api"
)

const keyFix = "correct the key's place; a service takes credentials from /etc/credstore/navra.NAME, " +
	"and variables from the file environment beside its config"

func (e *checker) config(_ context.Context, note notes) {
	note.ok("config", "%s", cmp.Or(e.cfg.Path, "no file, so the defaults apply"))
	_, problems := persona.Load(e.cfg.CognitiveCore)
	_, skipped := recipe.Load(e.cfg.FlowDirs, e.cfg.TeamDirs)
	for _, problem := range slices.Concat(problems, skipped) {
		note.warn("config", problem.Error(), "")
	}
	if _, err := workspace.NewSet(e.cfg.Workspace, e.cfg.Server.StateDir); err != nil {
		note.fail("workspace", err.Error(), "correct workspace.roots")
		return
	}
	for _, root := range e.cfg.Workspace.Roots {
		if err := unix.Access(root, unix.R_OK|unix.X_OK); err != nil {
			note.fail("workspace", fmt.Sprintf("%s cannot read %s: %v", e.user.Name, root, err),
				fmt.Sprintf("sudo setfacl -Rm u:%s:rX %s", e.user.Name, root))
		} else {
			note.ok("workspace", "%s", root)
		}
	}
}

// models prefers the word of a running daemon, which may hold keys that doctor was not given.
func (e *checker) models(ctx context.Context, note notes) {
	asking, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cards, err := admin.Models.Call(asking, e.adminSocket(), struct{}{})
	if errors.Is(asking.Err(), context.DeadlineExceeded) {
		note.fail("daemon", "it listens, and does not answer", e.systemctl("restart"))
	}
	if err != nil {
		cards = e.probeModels(ctx, note)
	}
	for _, card := range cards {
		name := "models." + card.Name
		m := e.cfg.Models[card.Name]
		switch {
		case card.Problem == "" && card.Note != "":
			note.warn(name, card.Note, "set locality under ["+name+"]")
		case card.Problem == "":
			note.ok(name, "%s, %s", card.Vendor.Provider, card.Locality)
		case card.Vendor.Provider == config.Ollama:
			note.fail(name, card.Problem, "sudo systemctl start ollama && ollama pull "+cmp.Or(m.ModelName, card.Name))
		default:
			note.fail(name, card.Problem,
				fmt.Sprintf("start its server, or correct [%s]; to try it: curl %s/v1/models", name, m.BaseURL))
		}
	}
	if len(cards) == 0 && len(e.cfg.Models) == 0 {
		note.fail("models", "none is configured, and no Ollama offers one",
			"ollama pull qwen3.5:9b, or add a [models.NAME] section")
	}
	if err != nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(e.cfg.Models)) {
		if !slices.ContainsFunc(cards, func(c api.ModelCard) bool { return c.Name == name }) {
			note.warn("models."+name, "the running daemon does not have it yet", "navrad reload")
		}
	}
}

// probeModels opens each model alone, so that one missing key hides no other model.
func (e *checker) probeModels(ctx context.Context, note notes) (cards []api.ModelCard) {
	sets := []map[string]config.Model{nil} // with none configured, what Ollama has
	if len(e.cfg.Models) > 0 {
		sets = nil
	}
	for _, name := range slices.Sorted(maps.Keys(e.cfg.Models)) {
		sets = append(sets, map[string]config.Model{name: e.cfg.Models[name]})
	}
	for _, set := range sets {
		catalog, err := model.Open(set, model.Options{Getenv: e.Getenv, Log: zap.NewNop()})
		if err != nil {
			note.fail("models", err.Error(), keyFix)
			continue
		}
		catalog.Refresh(ctx)
		for _, m := range catalog.Models() {
			card := api.ModelCard{
				Name: m.Name, Locality: config.Local, Vendor: m.Vendor, Problem: m.Problem, Note: m.LocalityNote(),
			}
			if m.Remote {
				card.Locality = config.Remote
			}
			cards = append(cards, card)
		}
		catalog.Close()
	}
	return cards
}

// upstream starts no server, since a second copy could disturb the daemon's.
func (e *checker) upstream(_ context.Context, note notes) {
	servers, ignored, err := config.ExpandUpstreams(e.cfg.Upstream, e.Getenv)
	if err != nil {
		note.fail("upstream", err.Error(), "mend the file, and run doctor with the variables that navrad has")
		return
	}
	for _, problem := range ignored {
		note.warn("upstream", problem.Error(), "nothing is needed, unless teammates depend on it")
	}
	for _, server := range servers {
		name := "upstream." + server.Name
		switch err := upstream.Check([]config.Upstream{server}, e.Getenv); {
		case err != nil && server.URL != "":
			note.fail(name, err.Error(), keyFix)
		case err != nil:
			note.fail(name, err.Error(),
				"install the program where "+e.user.Name+" can run it, and give its full path; or "+keyFix)
		case server.URL != "":
			note.ok(name, "its settings are complete; the URL was not called")
		default:
			note.ok(name, "%s was found", server.Command[0])
		}
	}
}
