// Package hostprogram finds a program on this host, and the least that a sandbox must see in order to
// run it: its own file, or its npm package or virtualenv and the interpreter of that. It shows no folder
// in which such a program keeps its settings or its login. It is not for embedding.
package hostprogram

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"navrad/sandbox"
)

// loneDir is where a sandbox sees a program that is one file. At its own path it could hide the image's.
const loneDir = "/run/navra-program"

// The reasons for which Find gives no program.
var (
	ErrNotFound = errors.New("this host does not have it")
	ErrShim     = errors.New("is only a wrapper or a shim, which is not mounted")
	ErrScript   = fmt.Errorf("%w", ErrShim) // one that could be mounted all the same, if it is the program
)

// homeFolders are where installers put programs, which a service's PATH does not list.
var homeFolders = []string{".local/bin", ".npm-global/bin", ".bun/bin", ".opencode/bin"}

// dispatchers are compiled programs that start whichever other one a link to them is named after.
var dispatchers = []string{"volta-shim", "mise", "rtx", "proto-shim", "aqua-proxy", "snap"}

// Host says where to look.
type Host struct {
	Path, Home string // as in the environment
}

// Program is the host's copy of one.
type Program struct {
	Path     string     // on the host
	Commands [][]string // that start it in a sandbox: the first whose own program is there
	Mounts   []sandbox.Mount
}

// Find looks for a program by its name, or its absolute path. It passes over any script that belongs to no
// package: that is a wrapper or a shim, which would not work without its program, and may well hold a key.
func (h Host) Find(name string) (Program, error) {
	err := ErrNotFound
	for _, link := range h.lookPath(name) {
		var p Program
		p, err = h.describe(link)
		if !errors.Is(err, ErrShim) {
			return p, err
		}
	}
	return Program{}, err
}

// Script returns a script of the operator's own, which is all that it needs of the host.
func Script(name string) Program {
	p := Program{Path: name}
	p.Commands = [][]string{{p.showAlone(name, filepath.Base(name))}}
	return p
}

func (h Host) describe(link string) (Program, error) {
	file, err := filepath.EvalSymlinks(link)
	if err != nil {
		return Program{}, err
	}
	p := Program{Path: link}
	switch interpreter := interpreterOf(file); {
	case slices.Contains(dispatchers, filepath.Base(file)) && filepath.Base(file) != filepath.Base(link):
		err = fmt.Errorf("this host's %s %w", link, ErrShim)
	case interpreter == "":
		p.Commands = [][]string{{p.showAlone(file, filepath.Base(link))}}
	case path.Base(interpreter) == "node" && npmPackage(file) != "":
		h.useNode(&p, file)
	case filepath.IsAbs(interpreter) && strings.HasPrefix(path.Base(interpreter), "python") && !isSystem(interpreter):
		err = h.usePython(&p, file, interpreter)
	default:
		err = fmt.Errorf("this host's %s %w", link, ErrScript)
	}
	return p, err
}

// lookPath returns all the programs that have a name, in order.
func (h Host) lookPath(name string) (found []string) {
	folders := filepath.SplitList(h.Path)
	for _, folder := range homeFolders {
		folders = append(folders, filepath.Join(h.Home, folder))
	}
	if filepath.IsAbs(name) {
		folders = []string{"/"}
	}
	for _, folder := range folders {
		// A relative folder could lie in somebody else's project.
		if program, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(folder) {
			found = append(found, program)
		}
	}
	return found
}

// useNode runs a script with the Node that installed it, if that is known: a project's may be too old.
func (h Host) useNode(p *Program, script string) {
	p.show(npmPackage(script))
	p.Commands = [][]string{{"node", script}}
	var node string
	for _, link := range append(h.lookPath(filepath.Join(filepath.Dir(p.Path), "node")), h.lookPath("node")...) {
		file, _ := filepath.EvalSymlinks(link)
		if node == "" && filepath.Base(file) == "node" && interpreterOf(file) == "" { // or it is a shim
			node = file
		}
	}
	if node == "" {
		return
	}
	switch prefix := prefixOf(node); {
	case isSystem(node):
	case h.isShared(prefix):
		node = p.showAlone(node, "node")
	default:
		p.show(node, filepath.Join(prefix, "lib"))
	}
	p.Commands = slices.Insert(p.Commands, 0, []string{node, script})
}

// usePython shows a script's virtualenv, if it has one, and the Python below that. Their own
// folders are not shown whole, since a pip.conf there may hold a password.
func (h Host) usePython(p *Program, script, python string) error {
	p.Commands = [][]string{{script}}
	p.show(script)
	for range 8 { // a virtualenv's python is a short chain of links
		prefix := prefixOf(python)
		switch {
		case isSystem(python):
			return nil
		case h.isShared(prefix):
			p.show(python)
		default:
			for _, part := range []string{"bin", "lib", "lib64", "pyvenv.cfg"} {
				p.show(filepath.Join(prefix, part))
			}
		}
		target, err := os.Readlink(python)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(python), target)
		}
		python = target
	}
	if _, err := os.Stat(python); err != nil {
		return fmt.Errorf("the Python of %s is gone: %w", p.Path, err)
	}
	return nil
}

// show adds the files or folders that exist, at their own paths.
func (p *Program) show(paths ...string) {
	for _, name := range paths {
		shown := slices.ContainsFunc(p.Mounts, func(m sandbox.Mount) bool { return isUnder(name, m.Target) })
		if _, err := os.Stat(name); err != nil || shown {
			continue
		}
		p.Mounts = slices.DeleteFunc(p.Mounts, func(m sandbox.Mount) bool { return isUnder(m.Target, name) })
		p.Mounts = append(p.Mounts, sandbox.Mount{Source: name, Target: name})
	}
}

func (p *Program) showAlone(file, name string) (target string) {
	target = path.Join(loneDir, name)
	p.Mounts = append(p.Mounts, sandbox.Mount{Source: file, Target: target})
	return target
}

// npmPackage returns the folder that has a file and all that it can import, or "" if it is in no package.
func npmPackage(file string) string {
	const modules, pnpmStore = "/node_modules/", "/.pnpm/"
	if root, _, ok := strings.Cut(file, pnpmStore); ok {
		return path.Clean(root + pnpmStore)
	}
	root, inside, ok := strings.Cut(file, modules)
	if !ok {
		return ""
	}
	if path.Base(root) != "lib" { // only a global install keeps a package's dependencies inside it
		return path.Clean(root + modules)
	}
	name, rest, _ := strings.Cut(inside, "/")
	if strings.HasPrefix(name, "@") {
		scoped, _, _ := strings.Cut(rest, "/")
		name += "/" + scoped
	}
	return root + modules + name
}

// interpreterOf returns what a script's first line names, past any env, or "".
func interpreterOf(file string) string {
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	line, _ := bufio.NewReader(io.LimitReader(f, 4096)).ReadString('\n')
	line, isScript := strings.CutPrefix(line, "#!")
	for word := range strings.FieldsSeq(line) {
		if isScript && path.Base(word) != "env" && !strings.HasPrefix(word, "-") {
			return word
		}
	}
	return ""
}

// prefixOf returns the folder above a program's bin.
func prefixOf(program string) string { return filepath.Dir(filepath.Dir(program)) }

// isSystem reports whether a program is the system's, which only the host's own image can run.
func isSystem(program string) bool {
	return slices.Contains([]string{"/", "/usr", "/usr/local"}, prefixOf(program))
}

// isShared reports whether a prefix holds the user's other files too.
func (h Host) isShared(prefix string) bool {
	return isUnder(filepath.Clean(h.Home), prefix) || prefix == filepath.Join(h.Home, ".local")
}

func isUnder(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}
