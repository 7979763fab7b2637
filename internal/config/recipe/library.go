package recipe

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ErrWarning marks an error of Load that left nothing out.
var ErrWarning = errors.New("warning")

// Library is the flows and teams that the operator configured. It never changes.
type Library struct {
	flows map[string]*Flow
	teams map[string]Team
}

// Load reads the YAML files directly within the folders. The library is usable
// whatever the errors: a bad file is left out, as is the later of two with one name.
func Load(flowDirs, teamDirs []string) (*Library, []error) {
	l := &Library{flows: map[string]*Flow{}, teams: map[string]Team{}}
	dirs := slices.Concat(flowDirs, teamDirs)
	flows := fileSet{dirs: dirs, files: map[string]string{}}
	teams := fileSet{dirs: dirs, files: map[string]string{}}
	flows.read(flowDirs, func(path string, data []byte) error {
		f, err := ParseFlow(data)
		if err != nil || !flows.claim(f.Name, path) {
			return err
		}
		l.flows[f.Name] = f
		for _, warning := range f.Warnings {
			flows.errs = append(flows.errs, fmt.Errorf("%w: %s: %s", ErrWarning, path, warning))
		}
		return nil
	})
	teams.read(teamDirs, func(path string, data []byte) error {
		t, err := ParseTeam(data, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
		if err == nil && teams.claim(t.Name, path) {
			l.teams[t.Name] = t
		}
		return err
	})

	errs := map[string]error{}
	for _, name := range slices.Sorted(maps.Keys(l.teams)) {
		if err := l.checkNesting(name, nil, errs); err != nil {
			teams.addProblem(teams.files[name], err)
		}
	}
	maps.DeleteFunc(l.teams, func(name string, _ Team) bool { return errs[name] != nil })
	return l, append(flows.errs, teams.errs...)
}

// checkNesting returns why a team cannot be made of the teams that it names. above
// are the teams that led to it, and faults holds every answer so far.
func (l *Library) checkNesting(name string, above []string, errs map[string]error) (err error) {
	if err, known := errs[name]; known {
		return err
	}
	defer func() { errs[name] = err }()
	above = append(above, name)
	for _, m := range l.teams[name].Members {
		_, known := l.teams[m.Team]
		switch {
		case m.Team == "":
		case !known:
			return fmt.Errorf("member %q: %w", m.Name, unknownName{"team", m.Team, slices.Sorted(maps.Keys(l.teams))})
		case slices.Contains(above, m.Team):
			cycle := strings.Join(above[slices.Index(above, m.Team):], " > ")
			return fmt.Errorf("member %q closes the cycle %s > %s: remove a member", m.Name, cycle, m.Team)
		case l.checkNesting(m.Team, above, errs) != nil:
			return fmt.Errorf("member %q is the team %q, which is left out: mend that first", m.Name, m.Team)
		}
	}
	return nil
}

// Flows returns the flows in order of name.
func (l *Library) Flows() []*Flow {
	flows := make([]*Flow, 0, len(l.flows))
	for _, name := range slices.Sorted(maps.Keys(l.flows)) {
		flows = append(flows, l.flows[name])
	}
	return flows
}

// Flow returns a flow, or an error that lists the real names.
func (l *Library) Flow(name string) (*Flow, error) { return find(l.flows, "flow", name) }

// Teams returns the teams in order of name.
func (l *Library) Teams() []Team {
	teams := make([]Team, 0, len(l.teams))
	for _, name := range slices.Sorted(maps.Keys(l.teams)) {
		teams = append(teams, l.teams[name].clone())
	}
	return teams
}

// Team returns a team, or an error that lists the real names.
func (l *Library) Team(name string) (Team, error) {
	team, err := find(l.teams, "team", name)
	return team.clone(), err
}

func find[T any](among map[string]T, what, name string) (T, error) {
	found, ok := among[name]
	switch {
	case ok:
		return found, nil
	case len(among) == 0:
		return found, fmt.Errorf("%w: the operator can add a folder of them to %s_dirs",
			unknownName{what, name, nil}, what)
	}
	return found, unknownName{what, name, slices.Sorted(maps.Keys(among))}
}

// fileSet is the files of one kind, and what was wrong with them.
type fileSet struct {
	dirs  []string          // of both kinds: one may be within another
	files map[string]string // by the name of what each holds
	errs  []error
}

// read reports all that it does not read, apart from hidden names, which editors, archivers
// and Kubernetes volumes leave beside files.
func (s *fileSet) read(dirs []string, add func(path string, data []byte) error) {
	for i, dir := range dirs {
		if slices.Contains(dirs[:i], dir) {
			continue
		}
		entries, err := os.ReadDir(dir)
		if err != nil {
			s.errs = append(s.errs, fmt.Errorf("%w: name a folder that can be read", err))
		}
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			ext := strings.ToLower(filepath.Ext(entry.Name()))
			if strings.HasPrefix(entry.Name(), ".") || slices.Contains(s.dirs, path) {
				continue
			}
			if ext != ".yaml" && ext != ".yml" {
				s.addProblem(path, errors.New("is not read: only .yaml and .yml files directly within the folder are"))
				continue
			}
			if data, err := readFile(path); err != nil {
				s.errs = append(s.errs, err)
			} else if err := add(path, data); err != nil {
				s.addProblem(path, err)
			}
		}
	}
}

// readFile reads enough to tell that a file is too large.
func readFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file: move or rename it", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFile+1))
}

func (s *fileSet) claim(name, path string) bool {
	if first, taken := s.files[name]; taken {
		s.addProblem(path, fmt.Errorf("the name %q is taken by %s: rename one", name, first))
		return false
	}
	s.files[name] = path
	return true
}

// addProblem puts the file's name on each line of err.
func (s *fileSet) addProblem(path string, err error) {
	s.errs = append(s.errs, errors.New(path+": "+strings.ReplaceAll(err.Error(), "\n", "\n"+path+": ")))
}
