package model

import (
	"context"
	"strings"
	"time"

	"navrad/internal/model/script"
	"navrad/internal/protocol/chat"
)

// scripted stands in for a model by replaying a file.
type scripted struct{ file *script.File }

func newScripted(path string) (scripted, error) {
	file, err := script.Load(path)
	return scripted{file}, err
}

func (scripted) describe(context.Context) (card, error) {
	return card{
		Vendor: Vendor{
			Family: "scripted: replays a file, not a real model", Tasks: []string{taskCompletion, taskTools},
		},
	}, nil
}

func (s scripted) complete(ctx context.Context, req chat.Request, _ int, out *assembler) error {
	if mode, _ := toolChoice(req); mode == chat.ChoiceNone {
		req.Tools = nil
	}
	reply, delay, err := s.file.Reply(req)
	if err != nil {
		return rejected("%v", err)
	}
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	out.usage = reply.Usage
	out.cut = reply.FinishReason == finishLength
	for word := range strings.SplitAfterSeq(reply.Message.Text(), " ") {
		if err := out.add(chat.Delta{Text: word}); err != nil {
			return err
		}
	}
	var last chat.Delta
	for _, call := range reply.Message.Calls() {
		last.Calls = append(last.Calls, chat.CallDelta{ToolCall: call})
	}
	return out.addWhole(last)
}
