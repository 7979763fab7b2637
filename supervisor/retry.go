package supervisor

import (
	"cmp"
	"slices"

	"navrad/internal/protocol/chat"
	"navrad/internal/store"
	"navrad/internal/text/clip"
	"navrad/supervisor/checks"
	"navrad/supervisor/ending"
)

// canGoBack reports whether the teammate of an attempt that is checking or merging could do more work on it.
func (tx *txn) canGoBack(a *attempt) bool {
	t := a.member.team
	return a.member.traits().CallsModel && slices.Contains([]string{"", ending.Loop, ending.ReplyCap}, a.Ending.Reason) &&
		a.Calls < t.Budget.MaxIterations && t.accepting(tx.now) == nil
}

// hasRetry reports whether one more failure may go back to a's teammate. A task that sets no number has its run's.
func (a *attempt) hasRetry() bool {
	check := a.Check
	if a.run != nil {
		check.Retries = cmp.Or(check.Retries, a.run.Check.Retries)
	}
	return a.Failures < checks.Retries(check)
}

// retry sends a back to mend a failure.
func (tx *txn) retry(a *attempt, failure string) {
	tx.sendBack(a, failure+"\n"+checks.TryAgain(a.grant.Allows(giveUpTool, "")))
}

// sendBack queues a again, ahead of new work. Its next try carries on in the same conversation, from the feedback.
func (tx *txn) sendBack(a *attempt, feedback string) {
	a.Feedback = []chat.Message{
		chat.NewMessage(chat.Assistant, cmp.Or(clip.Marked(a.Ending.Answer, maxExchangeText), "(no answer)")),
		chat.NewMessage(chat.User, feedback),
	}
	if a.task != "" { // otherwise the daemon has restarted, and loadConversation adds it
		a.conversation.CarryOn(a.task, a.Feedback)
	}
	a.findings = ""
	a.Stderr = ""
	a.Next = nil
	tx.write(a.member.team, store.Text{AttemptID: a.AttemptID, Kind: store.Output})
	tx.end(a, ending.Ending{Renew: true})
}

// addFeedback adds to the feedback that a's next try is about to be given.
func (a *attempt) addFeedback(text string) {
	if n := len(a.Feedback); n > 0 {
		a.Feedback[n-1] = a.Feedback[n-1].WithText(a.Feedback[n-1].Text() + "\n" + text)
	}
	a.conversation.AddToLast(text)
}
