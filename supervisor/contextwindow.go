package supervisor

import (
	"cmp"
	"context"

	"navrad/ifc"
	"navrad/internal/config"
	"navrad/internal/model"
	"navrad/internal/protocol/chat"
	"navrad/internal/protocol/limits"
	"navrad/supervisor/memberspec"
	"navrad/supervisor/teamrun"
)

// Sizes in tokens.
const (
	assumedWindow = 32 << 10 // of a model whose server tells none
	systemTokens  = 300      // the agent's own part of a system prompt
	tokensPerTool = 200
)

// MaxPrompt is how many bytes of text like prompt fit the context window of the worker's
// model. It makes a worker a teamrun.Bounded.
func (w worker) MaxPrompt(ctx context.Context, prompt teamrun.Text) int {
	live := w.s.live()
	m := w.member
	if !m.traits().CallsModel && w.run == nil {
		return limits.MaxText // there is no stand-in to take its notes
	}
	live.Models.Refresh(ctx)
	var need model.Need
	w.s.apply(func(*txn) { need = m.modelNeed(prompt.Body) })
	if !m.traits().CallsModel {
		need.Among = memberspec.AppendNeeds(nil, m.MemberSpec)
	}
	if prompt.Label.Confidentiality > ifc.Public {
		need.Locality = config.Local
	}
	choice, err := chooseModel(live.Models, m, need)
	if err != nil {
		return limits.MaxText // its attempt will say why it has no model
	}

	persona, _ := live.Personas.Prompt(m.Persona) // likewise
	window := cmp.Or(choice.Model.ContextSize, assumedWindow)
	reply := min(window/4, choice.Model.MaxReplyTokens)
	tokens := window - reply - systemTokens - chat.EstimateText(persona+m.Instructions)
	if len(m.Tools) > 0 { // it needs room for their results too
		tokens = (tokens - tokensPerTool*len(m.Tools)) * 2 / 3
	}
	return min(tokens*len(prompt.Body)/max(chat.EstimateText(prompt.Body), 1), limits.MaxText)
}

// MaxPrompt makes a role a teamrun.Bounded.
func (r role) MaxPrompt(ctx context.Context, prompt teamrun.Text) int {
	return r.worker(prompt.Label).MaxPrompt(ctx, prompt)
}
