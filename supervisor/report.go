package supervisor

import (
	"errors"

	"navrad/supervisor/executor"
)

// Report gives a teammate's executor the answer that its agent has printed, so that the
// attempt need not wait for the sandbox to exit.
func (s *Supervisor) Report(caller Caller, answer string) error {
	a := caller.attempt
	if a == nil {
		return s.refuse(caller, refusal("a lead token has no attempt to report on"))
	}
	_, err := s.transact(func(tx *txn) error {
		err := tx.checkStanding(caller)
		reporter, ok := a.try.Try.(executor.Reporter)
		if ok && err == nil && a.try.alive.Err() == nil {
			reporter.Report(answer)
		}
		return err
	})
	if errors.Is(err, ErrClosing) {
		return errAway
	}
	if err != nil {
		return refusal(err.Error())
	}
	return nil
}
