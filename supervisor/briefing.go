package supervisor

import (
	"context"
	"strings"
	"sync"

	"navrad/ifc"
	"navrad/ifc/taint"
	"navrad/internal/protocol/assignment"
	"navrad/internal/text/clip"
	"navrad/internal/workspace"
	"navrad/supervisor/changes"
)

// The bounds on a briefing, which is sent with every model call.
const (
	maxBriefedFiles   = 60
	maxBriefedListing = 4 << 10
	maxBriefedGuide   = 16 << 10
	maxBriefedChanges = 32 << 10
)

// guideNames are the files in which a project instructs agents, in order of preference.
var guideNames = []string{"AGENTS.md", "CLAUDE.md"}

// briefingScope is all that decides what an attempt is shown of its team's folder.
type briefingScope struct {
	held         ifc.Label
	lists, reads bool
	settings     *Settings
}

// beginBriefing starts to gather what a would otherwise spend its first turns on, while its try waits for the disk
// and its workspace. The caller must call finish or abandon. A briefing holds only what a may read with its tools,
// and nothing that would raise its label. A part that cannot be read is left out: the tools will say why.
func (s *Supervisor) beginBriefing(
	ctx context.Context, a *attempt,
) (finish func() assignment.Briefing, abandon func()) {
	var briefing assignment.Briefing
	var reading sync.WaitGroup
	began := s.briefingScope(a)
	reading.Go(func() { briefing = s.briefFolder(ctx, a.member.team, began) })
	return func() assignment.Briefing {
		reading.Wait()
		scope := s.briefingScope(a)
		if scope != began {
			briefing = s.briefFolder(ctx, a.member.team, scope)
		}
		if scope.reads {
			briefing.Changes = s.changesBuiltOn(ctx, a)
		}
		return briefing
	}, reading.Wait
}

func (s *Supervisor) briefingScope(a *attempt) (scope briefingScope) {
	m := a.member
	s.apply(func(*txn) {
		grant := a.grant
		if a.job != nil && a.job.Plans() { // it plans for those who have tools
			grant = m.team.authority()
		}
		if m.Label.Covers(m.team.Origin) {
			scope = briefingScope{
				held: m.Label, settings: s.live(),
				lists: grant.Allows("file_tree", "list") || changes.RunsCommands(grant),
				reads: grant.Allows("file_read", "read") || changes.RunsCommands(grant),
			}
		}
	})
	return scope
}

// briefFolder reads t's own folder. Unlike a private copy, that has labels, and no teammate can write a guide there.
func (s *Supervisor) briefFolder(ctx context.Context, t *team, scope briefingScope) (briefing assignment.Briefing) {
	if !scope.lists && !scope.reads {
		return briefing
	}
	source, err := s.sourceOf(t).Open()
	if err == nil && scope.lists {
		briefing.Files = listFiles(ctx, source, scope.held)
	}
	if err == nil && scope.reads {
		briefing.GuideName, briefing.Guide = readGuide(ctx, source, scope.held)
	}
	return briefing
}

// changesBuiltOn returns those of others that a is to know of. Of a run's head they are its dependencies'.
func (s *Supervisor) changesBuiltOn(ctx context.Context, a *attempt) string {
	if w := a.try.workspace; w != nil && w.Inherits() {
		diff, _ := w.Tree().Diff(ctx)
		return clip.Marked(diff.Total, maxBriefedChanges)
	}
	if a.Head == nil {
		return ""
	}
	var refs []string
	for _, ref := range changes.OfTasks(a.job.Inputs) {
		refs = append(refs, string(ref))
	}
	change, _ := s.changes.ChangeOf(ctx, refs)
	preview, _ := s.changes.Preview(ctx, change, maxBriefedChanges)
	return preview
}

func listFiles(ctx context.Context, w *workspace.Workspace, held ifc.Label) string {
	reader := taint.Reader{Clearance: held.Confidentiality}
	tree, err := w.Tree(ctx, workspace.TreeQuery{MaxFiles: maxBriefedFiles}, &reader)
	if err != nil || !held.Covers(reader.Seen()) {
		return ""
	}
	var lines []string
	for _, path := range tree.Files {
		if _, labelled := tree.Labels[path]; !labelled {
			lines = append(lines, clip.Printable(path))
		}
	}
	if tree.Truncated {
		lines = append(lines, "[and more]")
	}
	return clip.Marked(strings.Join(lines, "\n"), maxBriefedListing)
}

// readGuide passes over a guide that is untrusted, since the model is told to follow it.
func readGuide(ctx context.Context, w *workspace.Workspace, held ifc.Label) (name, text string) {
	trusted := ifc.Label{Confidentiality: held.Confidentiality}
	for _, name := range guideNames {
		reader := taint.Reader{Clearance: held.Confidentiality}
		guide, err := w.Read(ctx, workspace.ReadQuery{Path: name}, &reader)
		if err != nil || !trusted.Covers(reader.Seen()) {
			continue
		}
		if guide.Truncated {
			guide.Content += "[and more]"
		}
		return name, clip.Marked(guide.Content, maxBriefedGuide)
	}
	return "", ""
}
