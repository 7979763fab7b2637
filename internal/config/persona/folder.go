package persona

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"navrad/internal/text/textfile"
)

// folder is the files of one cognitive core, and what was wrong with them.
type folder struct {
	fsys fs.FS
	dir  string // where fsys is, for errors

	personas   map[string]sourcedDoc[personaDoc]
	heuristics map[string]sourcedDoc[heuristicDoc]
	directives map[string]sourcedDoc[directiveDoc]
	ignored    map[string][]place // by what is to be said of them
	errs       []error
}

type place struct {
	file string
	line int
}

// sourcedDoc is a document and the file that it came from.
type sourcedDoc[T any] struct {
	doc  T
	file string
}

// kinds are the subfolders that are read.
var kinds = []string{"personas", "heuristics", "directives"}

func readFolder(fsys fs.FS, root, dir string) *folder {
	f := &folder{fsys: fsys, dir: dir, ignored: map[string][]place{}}
	entries, err := fs.ReadDir(fsys, root)
	if err != nil {
		f.addProblem(root, err)
		return f
	}
	for _, entry := range entries {
		if name := entry.Name(); !isHidden(name) && !slices.Contains(kinds, name) {
			f.addProblem(path.Join(root, name),
				errors.New("is not read: only what is under personas/, heuristics/ or directives/ is"))
		}
	}
	f.personas = readKind(f, path.Join(root, "personas"), readers[personaDoc]{".md": readSubagent})
	f.heuristics = readKind(f, path.Join(root, "heuristics"), readers[heuristicDoc]{})
	f.directives = readKind(f, path.Join(root, "directives"), readers[directiveDoc]{})
	if len(f.personas)+len(f.heuristics)+len(f.directives)+len(f.errs) == 0 {
		f.addProblem(root, errors.New("no files under personas/, heuristics/ or directives/"))
	}
	f.reportIgnored()
	return f
}

func (f *folder) addProblem(file string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	f.errs = append(f.errs, fmt.Errorf("%s: %w", filepath.Join(f.dir, file), err))
}

// reportIgnored has one warning for each thing that was ignored, however many files have it.
func (f *folder) reportIgnored() {
	for _, what := range slices.Sorted(maps.Keys(f.ignored)) {
		places := f.ignored[what]
		text := fmt.Sprintf("line %d: %s", places[0].line, what)
		if len(places) > 1 {
			text += fmt.Sprintf(" (in %d places, of which this is the first)", len(places))
		}
		f.addProblem(places[0].file, errors.New(text))
	}
}

// ignore is told of each part of a file that has no effect.
type ignore func(line int, what string)

// readers has, for each ending of a file's name, what returns every document of that file or none.
type readers[T document] map[string]func(text []byte, ignore ignore) ([]T, error)

// readKind reads the documents under sub, by name. It reads YAML, and what else it is given readers for.
func readKind[T document](f *folder, sub string, read readers[T]) map[string]sourcedDoc[T] {
	read[".yaml"], read[".yml"] = readYAML[T], readYAML[T]
	found := map[string]sourcedDoc[T]{}
	for _, file := range f.files(sub) {
		docs, err := readFile(f, file, read)
		if err != nil {
			f.addProblem(file, err)
		}
		for _, doc := range docs {
			field, name := doc.identity()
			if first, taken := found[name]; taken {
				f.addProblem(file, fmt.Errorf("%s %q is taken by %s: rename one", field, name, first.file))
				continue
			}
			found[name] = sourcedDoc[T]{doc, file}
		}
	}
	return found
}

// isHidden is true of the names that editors, archivers, git and Kubernetes volumes leave beside a user's files.
func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

// files lists all under sub that is not hidden, in order.
func (f *folder) files(sub string) (files []string) {
	_ = fs.WalkDir(f.fsys, sub, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			f.addProblem(file, err)
		case isHidden(entry.Name()):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir():
			files = append(files, file)
		}
		return nil
	})
	return files
}

func readFile[T document](f *folder, file string, read readers[T]) ([]T, error) {
	reader := read[strings.ToLower(path.Ext(file))]
	if reader == nil {
		return nil, fmt.Errorf("is not read: the files here end in one of %s", names(read))
	}
	content, err := fs.ReadFile(f.fsys, file)
	if err != nil {
		return nil, err
	}
	text, err := textfile.UTF8(content)
	if err != nil {
		return nil, err
	}
	return reader(text, func(line int, what string) { f.ignored[what] = append(f.ignored[what], place{file, line}) })
}
