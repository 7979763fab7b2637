package conversation

import (
	"errors"

	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/textcall"
	"navrad/internal/store"
)

// NoteReply notes what came of sending r, which may be a part of a reply, and the failure if there was one.
// It returns what takes the place of the attempt's last.
func (c *Conversation) NoteReply(r *Request, reply chat.Reply, err error, last store.LastCall) store.LastCall {
	silent := reply.Message.Answer() == "" && !reply.Message.Has(chat.CallPart)
	if !r.InMainThread() {
		if err == nil && !silent && c.asksAnotherWay(r) {
			return store.LastCall{CutOff: reply.CutOff()}
		}
		return last
	}
	c.progress.add(reply.Message)
	switch {
	case errors.As(err, new(*textcall.UnreadError)):
		return store.LastCall{Fault: err.Error(), Unanswered: true}
	case err != nil:
		return store.LastCall{Fault: err.Error(), Unanswered: errors.As(err, new(*chat.Error)), CutOff: last.CutOff}
	case silent: // after some work, that is how many models say that they are done
		return store.LastCall{
			Fault: "it replied with neither text nor a tool call", Unanswered: c.progress.isEmpty(), CutOff: reply.CutOff(),
		}
	}
	return store.LastCall{CutOff: reply.CutOff()}
}

// asksAnotherWay reports whether r, of a side thread, may be how an agent got over the failure of the main one.
// A request for a title is not: it lacks the tools with which the task is done.
func (c *Conversation) asksAnotherWay(r *Request) bool {
	return r.afterFault && (r.shape.tools != 0 || c.main.tools == 0)
}
