package supervisor

import (
	"context"
	"fmt"
	"slices"

	"navrad/ifc/taint"
	"navrad/internal/store"
	"navrad/internal/text/shell"
	"navrad/supervisor/api"
	"navrad/supervisor/checks"
)

// storedResult is an ended attempt, read back from the store.
type storedResult struct {
	store.Attempt
	output string
}

func (s *Supervisor) loadResult(ctx context.Context, id store.AttemptID) (o storedResult, err error) {
	o.Attempt, err = s.opts.Store.Attempt(ctx, id)
	if err == nil && o.HasOutput {
		o.output, err = s.opts.Store.Text(id, store.Output)
	}
	if err == nil && o.HasOutput && o.output == "" {
		err = store.Missing("an attempt's result")
	}
	return o, err
}

// pendingResult is a Result whose text is yet to be read from the store.
type pendingResult struct {
	api.Result
	id    store.AttemptID // zero if there is no text
	known bool            // this lead has been given it before
}

// resultFor returns m's result for its nth message, or with n zero where it stands.
func (m *member) resultFor(reader Caller, name string, n int) pendingResult {
	r := pendingResult{
		Result: api.Result{Name: name, Status: m.status(), Detail: m.detail(), Attempt: n, Label: m.Label},
	}
	at, found := slices.BinarySearchFunc(m.attempts, n, func(a *attempt, n int) int { return a.Number - n })
	switch {
	case found && at > 0:
		r.Detail = m.attempts[at].detail()
	case found || n == 0 && m.current() != nil:
		r.Attempt = m.current().Number
		r.WaitingFor = m.current().waitingFor()
		r.TokensUsed, r.Spent = m.current().spentSoFar()
	case n > 0:
		r.Detail = ""
		r.id = store.AttemptID{Member: m.ID, Number: n}
	case m.LastEnded > 0:
		r.Attempt, r.id = m.LastEnded, m.last.AttemptID
		r.known = m.knownTo(reader)
		if !r.known {
			m.givenTo = append(m.givenTo, reader.Identity())
		}
	}
	return r
}

func (m *member) knownTo(reader Caller) bool { return slices.Contains(m.givenTo, reader.Identity()) }

// readResult reads r's text, as far as the caller may have it.
func (c *Call) readResult(ctx context.Context, r pendingResult) (api.Result, error) {
	if r.id.Number == 0 {
		return r.Result, nil
	}
	o, err := c.s.loadResult(ctx, r.id)
	if err != nil {
		return api.Result{}, err
	}
	r.Status = o.State
	r.Reason = o.Reason
	r.Error = o.Error
	r.Label = o.Label
	r.Released = o.Released
	r.FilesChanged = o.FilesChanged
	r.TokensUsed, r.Spent = o.Tokens+o.OtherTokens, api.Spent(o.Spent)
	r.Cost += o.OtherCost
	r.Note = runsLeftOutNote(o.RunsLeftOut)
	label := o.Label
	if o.Released {
		label = taint.Released(label)
	}
	if c.Reader.Admit(label) {
		r.Output, r.Stderr, r.Check = o.output, o.Stderr, o.Verdict
		if o.Cause != "" {
			r.Error += ": " + o.Cause
		}
		return r.Result, nil
	}
	operands := []string{c.team.id, shell.Join(r.Name), fmt.Sprintf("--attempt=%d", o.Number)}
	r.Withheld = true
	r.Check = checks.WithoutText(o.Verdict)
	r.Output = c.Withheld("This result", o.Label, operands...).Error()
	return r.Result, nil
}

// Result returns a teammate's result for its nth message, or with n zero its
// latest, which is empty while it works. Access: LeadsOnly.
func (c *Call) Result(ctx context.Context, name string, n int) (api.Result, error) {
	var r pendingResult
	if _, err := c.s.transact(func(tx *txn) error {
		m, err := c.team.author(name, n, c.Reader)
		if err != nil {
			return err
		}
		r = m.resultFor(c.caller, name, n)
		if r.id.Number == 0 && r.Status == working {
			tx.yield(c.caller) // polling is waiting too
		}
		return nil
	}); err != nil {
		return api.Result{}, err
	}
	if err := c.s.awaitStored(ctx, c.team); err != nil {
		return api.Result{}, err
	}
	return c.readResult(ctx, r)
}

// author finds a teammate, removed or not, that has had at least n messages.
func (t *team) author(name string, n int, r *taint.Reader) (*member, error) {
	m := t.byName[name]
	if m == nil {
		return t.member(name, r)
	} else if n > m.Messages {
		return nil, fmt.Errorf("%q has no attempt %d: it has been sent %d messages", name, n, m.Messages)
	}
	return m, nil
}
