package supervisor

import (
	"errors"

	"navrad/internal/clip"
	"navrad/internal/limits"
)

// reported is an agent's answer, as the cause that ends the wait for its exit.
type reported string

func (reported) Error() string { return "the agent has reported" }

// Report ends a teammate's attempt with the answer that its agent has printed, and
// so spares the lead the wait for the sandbox to exit. With commands it does
// nothing: only the exit shows that none can still change the workspace.
func (s *Supervisor) Report(caller Caller, answer string) error {
	a := caller.attempt
	if a == nil {
		return s.refuse(caller, refusal("a lead token has no attempt to report on"))
	}
	_, err := s.transact(func(tx *txn) error {
		err := tx.check(caller)
		if err == nil && !runsCommands(a.grant) {
			a.hear(reported(clip.Marked(answer, limits.MaxText)))
		}
		return err
	})
	if errors.Is(err, ErrClosing) {
		return errAway
	} else if err != nil {
		return refusal(err.Error())
	}
	return nil
}
