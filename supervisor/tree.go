package supervisor

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"navrad/blackboard"
	"navrad/ifc"
	"navrad/ifc/taint"
	"navrad/internal/store"
	"navrad/supervisor/changes"
	"navrad/supervisor/checks"
	"navrad/supervisor/merge"
	"navrad/supervisor/runs"
	"navrad/token"
)

// maxCreated bounds the subteams, and their members and runs, ever made in one
// tree. They cost no tokens, and stay in memory after they end.
const maxCreated = 10_000

var errCreatedTooMany = fmt.Errorf(
	"this tree has made its limit of %d subteams, with their teammates and runs: use those that exist", maxCreated)

// account is a lead token, with the root teams that it made.
type account struct {
	store.Account
	teams   []*team
	held    ifc.Label // covers the LeadLabel of each
	revoked bool
	raised  store.Commit // the latest rise of any of its lead's labels
}

// team is a node of a tree. Its counters cover all the teams below it too.
type team struct {
	store.Team

	// These never change.
	id      string
	account *account
	root    *team
	lead    *member  // nil for a root team
	maker   *attempt // lead's, which an open subteam does not outlive
	depth   int

	members  []*member          // in order of joining, without the removed
	byName   map[string]*member // with the removed, whose results stay readable
	standIn  *member            // plans and synthesizes for the lead; not among members
	subteams []*team
	open     []*team // of those; openTree drops the ones that have closed since
	board    blackboard.Board
	mail     *runs.Mailbox
	jobs     map[string]*attempt // of its run, by task ID; under "" is the planner's or the synthesizer's
	runs     []string            // the IDs of all that it has had
	run      *runs.Run           // the latest, if there has been one

	queue     *runQueue             // of its run, while that is open
	turns     merge.Turns[*attempt] // at the files on which its tasks have collided
	turnEnded notifier

	// See Supervisor.seed. These are not under the lock.
	seeded  sync.Once
	seed    []changes.Ref
	seedErr error

	baselines checks.Baselines // in a root; it has a lock of its own

	working   int // of its own members, those with an attempt
	timesIdle int // how often one of them has run out of attempts
	agents    int // members of open teams
	openTeams int // in a root: subteams not shut down
	created   int // in a root: what counts towards maxCreated
	busy      int // goroutines: see txn.spawn

	timer   *time.Timer
	changed notifier
	drained bool         // it was shut down at start-up, by Options.Drain
	pruned  bool         // in a root
	commit  store.Commit // in a root: the tree's latest write
}

type member struct {
	store.Member
	team    *team
	former  *member   // who had its name before it
	sources []*member // its WorkspaceFrom, who all joined before it
	changed *notifier // notifies when an attempt moves; shared by all who have had its name

	attempts []*attempt    // not yet ended; only those that have their turn can have started
	last     store.Attempt // the one whose result stands, if LastEnded is set
	overhead int           // the most tokens in its last job's first prompt, apart from the task
	givenTo  []string      // the identities of the leads that have had that result
	raised   store.Commit  // the latest rise of its label
}

// linkTeam adds a team to the tree.
func (tx *txn) linkTeam(record store.Team, lead *member) *team {
	t := &team{
		Team: record, id: "team-" + strconv.Itoa(record.ID), lead: lead, byName: map[string]*member{},
		jobs: map[string]*attempt{},
	}
	t.mail = runs.NewMailbox(&t.Team)
	if lead == nil {
		t.root = t
		t.account = tx.accountOf(record.Lead.ID)
		t.account.teams = append(t.account.teams, t)
		t.account.held = t.account.held.Join(t.LeadLabel)
	} else {
		parent := lead.team
		t.root = parent.root
		t.account = parent.account
		t.depth = parent.depth + 1
		parent.subteams = append(parent.subteams, t)
		t.root.created++
		if !t.closed() {
			t.root.openTeams++
			parent.open = append(parent.open, t)
		}
	}
	tx.teams[t.id] = t
	return t
}

func (tx *txn) accountOf(lead string) *account {
	if tx.accounts[lead] == nil {
		tx.accounts[lead] = &account{Account: store.Account{Lead: lead}}
	}
	return tx.accounts[lead]
}

// join adds a member to t.
func (t *team) join(record store.Member) *member {
	m := &member{Member: record, team: t, changed: new(notifier)}
	if old := t.byName[m.Name]; old != nil {
		m.former, m.changed = old, old.changed
	}
	for _, name := range m.WorkspaceFrom {
		m.sources = append(m.sources, t.byName[name])
	}
	t.byName[m.Name] = m
	if t.lead != nil {
		t.root.created++
	}
	switch {
	case m.Removed:
	case m.Name == leadName:
		t.standIn = m
	default:
		t.members = append(t.members, m)
		if !t.closed() {
			t.countAgents(1)
		}
	}
	return m
}

// staff is all who can have attempts in t.
func (t *team) staff() []*member {
	if t.standIn == nil {
		return t.members
	}
	return append(slices.Clip(t.members), t.standIn)
}

func (t *team) countAgents(n int) {
	for above := range t.lineage() {
		above.agents += n
	}
}

func (t *team) parent() *team {
	if t.lead == nil {
		return nil
	}
	return t.lead.team
}

// lineage yields t, then each team above it.
func (t *team) lineage() iter.Seq[*team] {
	return func(yield func(*team) bool) {
		for at := t; at != nil && yield(at); {
			at = at.parent()
		}
	}
}

// openTree returns t and the teams below it, parents first, without the closed.
func (t *team) openTree() []*team {
	if t.closed() {
		return nil
	}
	teams := []*team{t}
	t.open = slices.DeleteFunc(t.open, (*team).closed)
	for _, sub := range t.open {
		teams = append(teams, sub.openTree()...)
	}
	return teams
}

func (t *team) closed() bool { return !t.ClosedAt.IsZero() }

// deadline is the earliest of t's own, those above it and its lead token's expiry.
func (t *team) deadline() time.Time {
	deadline := t.root.Lead.ExpiresAt
	for above := range t.lineage() {
		own := above.CreatedAt.Add(seconds(above.Budget.TimeoutSecs))
		if above.Budget.TimeoutSecs > 0 && (deadline.IsZero() || own.Before(deadline)) {
			deadline = own
		}
	}
	return deadline
}

// elapsed is t's age, which stops at shutdown.
func (t *team) elapsed(now time.Time) int {
	if t.closed() {
		now = t.ClosedAt
	}
	return int(now.Sub(t.CreatedAt) / time.Second)
}

// authority is the most that t's members can be granted, whoever adds them.
func (t *team) authority() token.Grant {
	switch {
	case t.lead == nil:
		return t.Lead.Grant
	case t.maker == nil: // it ended before a restart, and t with it
		return t.lead.Grant()
	}
	return t.maker.grant
}

// member finds a teammate. Its error lists the names that r may see.
func (t *team) member(name string, r *taint.Reader) (*member, error) {
	if m := t.byName[name]; m != nil && !m.Removed && name != leadName {
		return m, nil
	}
	if len(t.members) == 0 {
		return nil, fmt.Errorf("%s has no teammates: add one with team_add", t.id)
	}
	return nil, fmt.Errorf("%s has no teammate %.80q: its teammates are %s",
		t.id, name, strings.Join(shownNames(t.members, r), ", "))
}

func (m *member) current() *attempt {
	if len(m.attempts) == 0 {
		return nil
	}
	return m.attempts[0]
}

// countWorking follows m's gaining its first attempt (1) or losing its last (-1).
func (m *member) countWorking(n int) {
	t := m.team
	if !m.Removed && m.Name != leadName {
		t.working += n
		if n < 0 {
			t.timesIdle++
		}
	}
}

// backlog counts the messages that are behind another of m's.
func (m *member) backlog() (n int) {
	for _, a := range m.attempts {
		if !a.hasTurn() && a == a.work()[0] {
			n++
		}
	}
	return n
}

// active returns the attempts that are not behind another of m's.
func (m *member) active() (attempts []*attempt) {
	for _, a := range m.attempts {
		if a.hasTurn() {
			attempts = append(attempts, a)
		}
	}
	return attempts
}

// identity is unlike any other caller's, whatever their names.
func (m *member) identity() string { return "member-" + strconv.Itoa(m.ID) }

// subject names m in tokens and events.
func (m *member) subject() string { return m.team.id + "/" + m.Name }
