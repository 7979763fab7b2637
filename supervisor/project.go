package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"

	"navrad/ifc"
	"navrad/internal/config/project"
	"navrad/internal/store"
	"navrad/internal/workspace"
	"navrad/supervisor/checks"
	"navrad/supervisor/memberspec"
	"navrad/supervisor/taskboard"
)

// A team's navra.toml is read once, when the team is made, and from the user's own folder. No
// private workspace, patch or head is ever asked for it, so a teammate's edit changes no verdict.

// teamFolder is where a new team will work.
type teamFolder struct {
	dir     string
	project project.Project
	label   ifc.Label // of project
	notes   []string
}

// readFolder reads the navra.toml of w, if it has one that the caller may read.
func (c *Call) readFolder(w *workspace.Workspace) (f teamFolder, err error) {
	f.dir = w.Dir()
	if c.team != nil {
		if c.team.Workspace == f.dir {
			f.project = c.team.Project
			return f, nil
		}
		f.project.Image = c.team.Project.Image
	}
	content, label, err := w.ReadSettings(project.File, project.MaxSize+1, c.Reader)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return f, nil
	case errors.As(err, new(*workspace.WithheldError)):
		f.notes = []string{err.Error() + ", so this team does not use it"}
		return f, nil
	case err != nil:
		return f, err
	}
	f.label = label
	f.project, err = project.Parse(content)
	if err != nil {
		return f, err
	}
	err = checks.Validate(taskboard.Check{Command: cmp.Or(f.project.Check, "true"), Protect: f.project.Protect})
	if err != nil {
		return f, fmt.Errorf("%s: %w", project.File, err)
	}
	return f, nil
}

// ProjectCheck returns the check that work would get by default in a team that the caller
// made on a folder, or "".
func (c *Call) ProjectCheck(folder string) (string, error) {
	f, err := c.openFolder(folder)
	if err != nil || !takesProjectCheck(f.project, c.caller.member()) || c.mayCheck() != nil {
		return "", err
	}
	return f.project.Check, nil
}

// takesProjectCheck reports whether p's check is the default for the work that lead hands out.
// A subteam does only a part of its lead's work, which is checked as a whole.
func takesProjectCheck(p project.Project, lead *member) bool {
	return p.Check != "" && p.Check != taskboard.NoCheck && lead == nil
}

// asksForCheck reports whether a caller has given a check, or settings for the project's.
func asksForCheck(check taskboard.Check) bool {
	return check.Command != taskboard.NoCheck && !reflect.ValueOf(check).IsZero()
}

// defaultImage names the image for commands and checks in a project, where the work names none.
func (s *Supervisor) defaultImage(p project.Project) string {
	return cmp.Or(p.Image, s.live().Config.DefaultImage())
}

// checkProjectImage refuses a navra.toml that names an image which the operator has not listed.
func (s *Supervisor) checkProjectImage(p project.Project) error {
	if _, ok := s.live().Config.Images[p.Image]; ok || p.Image == "" {
		return nil
	}
	return fmt.Errorf("%s names the image %.80q, which is not under [images] in config.toml: "+
		"the operator can add it by running navrad init in that folder", project.File, p.Image)
}

// withProject returns check with what it leaves unset taken from p, and a note if its command is
// p's. Only if byDefault is set does it take the command too. That then judges only a patch that
// changes something, unless check has settings of its own, which show that a change is expected.
func (c *Call) withProject(check taskboard.Check, p project.Project, byDefault bool) (_ taskboard.Check, note string) {
	switch {
	case check.Command == taskboard.NoCheck:
		check.Command = ""
	case check.Command == "" && byDefault:
		if err := c.mayCheck(); err != nil {
			return check, fmt.Sprintf("the check of %s is not run: %v", project.File, err)
		}
		check.IfChanged = check.IfChanged || !asksForCheck(check)
		check.Command = p.Check
	}
	if check.Command == "" {
		return check, ""
	}
	if check.Protect == nil {
		check.Protect = p.Protect
	}
	if check.Command == p.Check {
		note = fmt.Sprintf("the check is from %s: %s", project.File, p.Check)
	}
	return check, note
}

// procedureWithProject is withProject for all the checks of a run by members.
func (c *Call) procedureWithProject(
	run store.Procedure, members []store.MemberSpec, p project.Project, lead *member,
) (_ store.Procedure, notes []string) {
	byDefault := takesProjectCheck(p, lead) && !run.Solo &&
		slices.ContainsFunc(members, func(spec store.MemberSpec) bool { return memberspec.CanBeChecked(spec) == nil })
	if run.Backlog && run.Check.Protect != nil { // its tasks take that first
		p.Protect = nil
	}
	var note string
	run.Check, note = c.withProject(run.Check, p, byDefault)
	run.Check.IfChanged = run.Check.IfChanged && !run.Backlog
	run.Plan = slices.Clone(run.Plan)
	for i, task := range run.Plan {
		var taskNote string
		run.Plan[i].Check, taskNote = c.withProject(task.Check, p, false)
		note = cmp.Or(note, taskNote)
	}
	if note != "" {
		notes = append(notes, note)
	}
	return run, notes
}
