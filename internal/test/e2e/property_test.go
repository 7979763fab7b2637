package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"navrad/ifc"
	"navrad/internal/gateway/admin"
	"navrad/supervisor/api"
	"navrad/token"
)

// world is a random tree of teams, with what the test knows must hold in it.
type world struct {
	t    *testing.T
	r    *rig
	rand *rand.Rand
	lead *caller

	teams  []*node
	actors []*actor
	labels map[string]ifc.Label // the highest seen of each teammate
}

type node struct {
	id   string
	lead *actor // nil for the root
}

type actor struct {
	*puppet
	team   *node
	name   string
	claims token.Claims
	floor  ifc.Label // what it was told or has read
}

func TestRandomTreesKeepAuthorityBudgetsAndLabels(t *testing.T) {
	t.Parallel()
	var depths, exhausted, raised int
	seeds := uint64(8)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			// Every reply is nearly as long as it may be, and a prompt costs a token a word.
			model := script(t, func(req request) reply {
				return says("ok").costing(len(strings.Fields(req.raw)), req.MaxTokens-req.MaxTokens/8)
			})
			r := start(t, setup{puppets: true, files: labelledFiles,
				rest: "[budget]\nmax_parallel = 100\n" + labelRules + model.as("scripted", "max_reply_tokens = 400")})
			w := &world{t: t, r: r, rand: rand.New(rand.NewPCG(seed, 0)), lead: r.lead(), labels: map[string]ifc.Label{}}
			w.teams = []*node{{id: w.lead.team("max_depth", 3, "max_agents", 12, "max_tokens", 12_000)}}
			for range 120 {
				w.step()
			}
			for _, n := range w.teams {
				status := w.inspect(n.id)
				depths = max(depths, status.at("depth").int())
				if slices.Contains(status.at("members").each("reason"), "budget") {
					exhausted++
				}
			}
			for _, label := range w.labels {
				raised += int(label.Confidentiality)
			}
		})
	}
	tame := depths < 2 || exhausted == 0 || raised == 0
	if tame && !testing.Short() {
		t.Errorf("the trees were too tame to show anything: depth %d, %d exhausted, %d raised", depths, exhausted, raised)
	}
}

func one[T any](w *world, from []T) T { return from[w.rand.IntN(len(from))] }

func (w *world) some(from ...string) []string {
	return slices.DeleteFunc(slices.Clone(from), func(string) bool { return w.rand.IntN(12) == 0 })
}

// step makes a random call, which may well be refused, and checks the whole tree.
func (w *world) step() {
	w.actors = slices.DeleteFunc(w.actors, func(a *actor) bool {
		return post(w.t.Context(), a.url+"/mcp", a.token, rpc("team_list")).status == 401
	})
	if len(w.actors) == 0 || w.rand.IntN(3) == 0 {
		w.hire(one(w, w.teams))
		return
	}
	switch a := one(w, w.actors); w.rand.IntN(12) {
	case 0, 1, 2:
		created, err := a.try("team_create", "name", "sub", "max_depth", w.rand.IntN(6), "max_agents", 1+w.rand.IntN(20),
			"max_tokens", 1+w.rand.IntN(15_000), "timeout_secs", 600+w.rand.IntN(3000), "max_iterations", 1+w.rand.IntN(99))
		if err == nil {
			w.teams = append(w.teams, &node{id: created.at("team_id").String(), lead: a})
			w.hire(w.teams[len(w.teams)-1])
		}
	case 3, 4:
		var wg sync.WaitGroup
		for _, a := range w.actors {
			prompt := strings.Repeat("spend ", 1+w.rand.IntN(100))
			wg.Go(func() { a.ask(prompt) })
		}
		wg.Wait()
	case 5, 6:
		w.read(a, "file_read", "path",
			one(w, []string{"src/auth.go", "inbox/mail.txt", ".env", "customers/" + canary + "-list.md"}))
	case 7, 8:
		key := fmt.Sprint("k", w.rand.IntN(2))
		if _, err := a.try("team_bb_publish", "key", key, "value", "v"); err == nil {
			if entry := labelOf(w.t, a.call("team_bb_read", "key", key)); !entry.Covers(a.floor) {
				w.t.Fatalf("%s, at %s, wrote an entry at %s", a.name, a.floor, entry)
			}
		}
	case 9, 10:
		w.read(a, "team_bb_read", "key", fmt.Sprint("k", w.rand.IntN(2)))
	default:
		a.answer("done")
		if result := labelOf(w.t, w.lead.result(a.team.id, a.name)); !result.Covers(a.floor) {
			w.t.Fatalf("%s, at %s, gave a result at %s", a.name, a.floor, result)
		}
	}
	w.check()
}

func labelOf(t *testing.T, d doc) (label ifc.Label) {
	encoded, _ := json.Marshal(d.at("label").v)
	must(t, json.Unmarshal(encoded, &label))
	return label
}

func (w *world) read(a *actor, tool string, kv ...any) {
	if got, err := a.try(tool, kv...); err == nil {
		a.floor = a.floor.Join(labelOf(w.t, got))
	}
}

func (w *world) hire(n *node) {
	adder, name := w.lead, fmt.Sprint("m", w.rand.Uint32())
	a := &actor{team: n, name: name}
	if n.lead != nil {
		adder, a.floor = n.lead.caller, n.lead.floor
	}
	tools, operations := w.some("team_create", "team_add", "team_message", "file_read", "file_grep"),
		w.some("read", "search")
	if _, err := adder.try("team_add", "team_id", n.id, "name", name, "tools", tools, "operations", operations); err != nil {
		return
	}
	if _, err := adder.try("team_message", "team_id", n.id, "to", name, "message", "work"); err != nil {
		return
	}
	a.puppet = w.r.started()
	registry, err := w.r.state().Open(w.t.Context())
	must(w.t, err)
	defer registry.Store.Close()
	a.claims, err = registry.Verify(a.token)
	must(w.t, err)
	if parent := n.lead; parent != nil {
		for _, held := range append(slices.Clone(a.claims.Tools), a.claims.Operations...) {
			if !slices.Contains(parent.claims.Tools, held) && !slices.Contains(parent.claims.Operations, held) {
				w.t.Fatalf("a child holds %s, which its parent does not", held)
			}
		}
		if a.claims.ExpiresAt.After(parent.claims.ExpiresAt) ||
			!slices.Equal(a.claims.Chain, append(slices.Clone(parent.claims.Chain), parent.claims.ID)) {
			w.t.Fatalf("child %+v\nparent %+v", a.claims, parent.claims)
		}
	}
	w.actors = append(w.actors, a)
}

// inspect returns a team's status as the operator sees it, with nothing withheld.
func (w *world) inspect(team string) doc {
	seen, err := admin.Inspect.Call(w.t.Context(), w.r.state().AdminSocket(), api.Target{Team: team})
	must(w.t, err)
	encoded, _ := json.Marshal(seen.Status)
	return parse(string(encoded))
}

func (w *world) check() {
	statuses := map[*node]doc{}
	agents, spent := map[*node]int{}, map[*node]int{}
	for _, n := range w.teams {
		statuses[n] = w.inspect(n.id)
		members := statuses[n].at("members").items()
		for above := n; ; above = above.lead.team {
			if statuses[n].at("state").v == "open" {
				agents[above] += len(members)
			}
			for _, m := range members {
				spent[above] += m.at("tokens_used").int()
			}
			if above.lead == nil {
				break
			}
		}
		for _, m := range members {
			name, label := m.at("name").String(), labelOf(w.t, m)
			if !label.Covers(w.labels[name]) {
				w.t.Fatalf("the label of %s fell from %s to %s", name, w.labels[name], label)
			}
			w.labels[name] = label
		}
	}
	for n, status := range statuses {
		budget := status.at("budget")
		is(w.t, status.at("tokens_used"), spent[n])
		if spent[n] > budget.at("max_tokens").int() || agents[n] > budget.at("max_agents").int() ||
			status.at("depth").int() > 3 {
			w.t.Fatalf("%s, at depth %v, has %d agents and spent %d tokens of %v", n.id, status.at("depth"),
				agents[n], spent[n], budget)
		}
		for _, key := range []string{"max_depth", "max_agents", "max_tokens", "timeout_secs", "max_iterations"} {
			if n.lead != nil && budget.at(key).int() > statuses[n.lead.team].at("budget", key).int() {
				w.t.Fatalf("%s has more %s than its parent", n.id, key)
			}
		}
	}
	for _, a := range w.actors {
		if !w.labels[a.name].Covers(a.floor) {
			w.t.Fatalf("%s has seen %s and is labelled %s", a.name, a.floor, w.labels[a.name])
		}
	}
}
