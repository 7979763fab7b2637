// Embed is a module of its own that runs a team through navrad's Go API. One
// member is a sandboxed agent and one is a Go function. The planner, synthesizer,
// approval, hook, store and bus are all its own.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"sync"

	"navrad"
	"navrad/supervisor/taskboard"
	"navrad/supervisor/teamrun"
)

func main() {
	log.SetFlags(0)
	var opts navrad.Options
	flag.StringVar(&opts.Config, "config", "", "navrad's config.toml")
	flag.StringVar(&opts.StateDir, "state", "", "a state folder, if a daemon is using the configured one")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	answer, err := run(ctx, opts, strings.Join(flag.Args(), " "))
	stop()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer)
}

func run(ctx context.Context, opts navrad.Options, objective string) (string, error) {
	host, err := navrad.Open(ctx, opts)
	if err != nil {
		return "", err
	}
	defer host.Close()
	log.Println("teammates run in", host.Isolation().Mode)

	crew, err := host.NewCrew(ctx, navrad.CrewOptions{Name: "embedded", MaxTokens: 200_000})
	if err != nil {
		return "", err
	}
	reader, err := crew.Hire(ctx, navrad.Teammate{Name: "reader", Persona: "researcher", Locality: "local"})
	if err != nil {
		return "", err
	}
	team, err := teamrun.New(teamrun.Config{
		Members: []teamrun.Member{reader, {ID: "counter", Agent: teamrun.AgentFunc(count)}},
		Planner: plan, Synthesizer: synthesize, Approve: approve,
		Hooks: []teamrun.Hook{report}, Store: new(store), Bus: new(bus),
	})
	if err != nil {
		return "", err
	}
	state, err := team.Run(ctx, teamrun.Text{Body: objective})
	return state.Output, err
}

func plan(_ context.Context, objective teamrun.Text, _ []teamrun.Member) ([]teamrun.Task, error) {
	return []teamrun.Task{
		{ID: "read", Member: "reader", Text: objective.Body},
		{ID: "count", Member: "counter", Text: "Count the words", DependsOn: []string{"read"}},
	}, nil
}

func count(_ context.Context, job teamrun.Job) (teamrun.Result, error) {
	words := len(strings.Fields(job.Inputs[0].Output))
	return teamrun.Result{Text: teamrun.Text{Body: fmt.Sprintf("%d words", words)}}, nil
}

func synthesize(_ context.Context, _ teamrun.Text, tasks []taskboard.Entry) (string, error) {
	return fmt.Sprintf("%s\n(%s)", tasks[0].Output, tasks[1].Output), nil
}

func approve(_ context.Context, ask teamrun.Approval) error {
	log.Printf("approving %d tasks", len(ask.Tasks))
	return nil
}

func report(_ context.Context, event teamrun.Event) {
	if event.Kind == teamrun.TaskEnded {
		log.Printf("%s is %s %q", event.Task.ID, event.Task.State, event.Task.Reason)
	}
}

// store keeps one team's state in memory.
type store struct{ state *teamrun.State }

func (s *store) Save(_ context.Context, state teamrun.State) error {
	s.state = &state
	if state.Status.Ended() {
		log.Println("saved", state.TeamID)
	}
	return nil
}

func (s *store) Load(context.Context, string) (teamrun.State, error) {
	if s.state == nil {
		return teamrun.State{}, teamrun.ErrNoState
	}
	return *s.state, nil
}

func (s *store) Clear(context.Context, string) error {
	s.state = nil
	return nil
}

// bus logs each message that it keeps.
type bus struct {
	mu       sync.Mutex
	messages []teamrun.Message
}

func (b *bus) Append(_ context.Context, m teamrun.Message) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	log.Printf("%s to %s: %q", m.From, m.To, m.Content)
	m.Seq = len(b.messages) + 1
	b.messages = append(b.messages, m)
	return m.Seq, nil
}

func (b *bus) Since(_ context.Context, after int) ([]teamrun.Message, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.messages[min(after, len(b.messages)):], nil
}
