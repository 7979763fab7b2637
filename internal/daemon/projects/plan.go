package projects

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"navrad/internal/config"
	"navrad/internal/config/project"
	"navrad/internal/daemon/images"
	"navrad/internal/protocol/limits"
	"navrad/supervisor/checks"
	"navrad/supervisor/taskboard"
)

const (
	// cargoConfigTarget is where Cargo finds settings for every folder of a sandbox.
	cargoConfigTarget = "/.cargo/config.toml"

	fileHeader = "# How navrad sets up and checks this project. This file grants nothing: " +
		"the image and its hosts\n# are in the operator's config, to which `navrad init` adds them.\n"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Request is what the operator asks of navrad init.
type Request struct {
	Dir          string // absolute
	Image, Check string // in place of those that would be chosen
	Devcontainer bool   // take the image from the project's devcontainer.json
	User         User
}

// Plan is what navrad init would do. Making one changes nothing.
type Plan struct {
	Project project.Project
	Kept    bool // navra.toml is there already, and Project is what it says
	Parts   Parts

	Image  string // its name
	Shared bool   // it is in the config already, where other projects may use it
	Found  images.Found
	Notes  []string

	Request Request
	cfg     *config.Config
	sources Sources
}

// NewPlan looks at a project, and at the operator's config.
func NewPlan(ctx context.Context, cfg *config.Config, req Request) (p *Plan, err error) {
	if cfg.Mode() == config.InProcess {
		return nil, errors.New("a check runs only in a sandbox: set server.containerized = true")
	}
	p = &Plan{Request: req, cfg: cfg}
	p.Project, err = project.Load(req.Dir)
	p.Kept = err == nil
	switch {
	case p.Kept && req.Image+req.Check != "":
		return nil, fmt.Errorf("%s is there already, and is kept: edit it, or remove it to start again", project.File)
	case !p.Kept && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	host, err := images.Host(ctx, req.Dir, req.User.Environ)
	if err != nil {
		return nil, err
	}
	p.Image = cmp.Or(p.Project.Image, req.Image)
	if p.Kept && p.Image == "" {
		p.Image = cfg.DefaultImage()
	}
	named, isListed := cfg.Images[p.Image]
	p.Parts = Detect(os.DirFS(req.Dir), host.Has("uv") && !req.Devcontainer && (!isListed || named.Host))
	if err := p.chooseCommands(); err != nil {
		return nil, err
	}
	if p.Project.Setup != "" || named.Setup != "" {
		p.sources = req.User.Sources(ctx, p.Parts)
	}
	if err := p.chooseImage(host); err != nil {
		return nil, err
	}
	if !p.Kept {
		p.Project.Image = p.Image
	}
	p.Notes = slices.Concat(p.Notes, p.Found.Notes, p.sources.Notes)
	return p, limits.Name("the image's name", p.Image)
}

func (p *Plan) chooseCommands() error {
	if !p.Kept {
		p.Project = p.Parts.Project()
		p.Project.Check = cmp.Or(strings.TrimSpace(p.Request.Check), p.Project.Check)
	}
	const advice = "give the command that proves a change, as in navrad init --check \"make test\""
	switch {
	case p.Kept:
		return nil
	case p.Project.Check != "":
		return checks.Validate(taskboard.Check{Command: p.Project.Check})
	case len(p.Parts) > 0:
		return fmt.Errorf("found no tests in this %s project: %s", strings.Join(p.Parts.Languages(), " and "), advice)
	}
	return fmt.Errorf("found no Go, Python, Node or Rust project in %s: go to its top folder, or %s",
		p.Request.Dir, advice)
}

// chooseImage settles the image's name, and what it is. A new navra.toml gets a name of its
// own sooner than have an image changed that others may use.
func (p *Plan) chooseImage(host images.Found) (err error) {
	listed, isListed := p.cfg.Images[p.Image]
	if isListed && !p.Request.Devcontainer {
		p.Shared = true
		if listed.Host {
			p.Found = host
		}
		return nil
	}
	if p.Kept && p.Image == "" && len(p.cfg.Images) > 0 {
		return fmt.Errorf("%s names no image, and there is no default: add one, such as image = %q",
			project.File, p.usualName())
	}
	names := []string{p.Image}
	if p.Image == "" {
		own := p.usualName() + "-" + plainName(filepath.Base(p.Request.Dir))
		names = []string{p.usualName(), own, fmt.Sprintf("%s-%.3x", own, sha256.Sum256([]byte(p.Request.Dir)))}
	}
	for _, p.Image = range names {
		p.Found, err = p.describeImage(host)
		if err != nil {
			return err
		}
		_, p.Shared = p.cfg.Images[p.Image]
		if !p.Shared || len(p.Changes()) == 0 && p.Found.Build == nil {
			break
		}
	}
	return nil
}

// describeImage takes the host's toolchains if it has the project's, and otherwise the project's devcontainer.json.
func (p *Plan) describeImage(host images.Found) (images.Found, error) {
	missing := slices.DeleteFunc(p.Parts.Languages(), host.Has)
	why := fmt.Sprintf("this host has no %s that a sandbox can use", strings.Join(missing, " or "))
	switch mode := p.cfg.Mode(); {
	case p.Request.Devcontainer:
		why = "there is no devcontainer.json"
	case mode.Remote():
		why = fmt.Sprintf("teammates run in %s, away from this host's toolchains", mode)
	case len(missing) == 0:
		return host, nil
	}
	file, err := images.FindDevcontainer(p.Request.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s: add an image with navrad image add NAME --from REF, and name it with --image or in %s",
			strings.Join(append([]string{why}, host.Notes...), "; "), project.File)
	}
	if err != nil {
		return images.Found{}, err
	}
	return images.FromDevcontainer(p.Image, p.Request.Dir, file)
}

func (p *Plan) usualName() string {
	return cmp.Or(strings.ToLower(strings.Join(p.Parts.Languages(), "-")), "tools")
}

func plainName(text string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "-"), "-")
	return cmp.Or(name[:min(len(name), 24)], "project")
}

// edit gives an image what the project needs. Where it has a variable or a mount of its own, that stays.
func (p *Plan) edit(image *config.Image) {
	if p.Found.Image.Host || p.Found.Image.Image != "" {
		p.Found.Apply(image)
	}
	for _, host := range p.sources.Hosts {
		if !slices.Contains(image.Egress, host) {
			image.Egress = append(image.Egress, host)
		}
	}
	env := maps.Clone(p.sources.Env)
	if len(env) > 0 {
		maps.Copy(env, image.Env)
		image.Env = env
	}
	isCargos := func(m config.Mount) bool { return m.Target == cargoConfigTarget }
	if p.sources.CargoConfig != "" && !slices.ContainsFunc(image.Mounts, isCargos) {
		image.Mounts = append(image.Mounts, config.Mount{Source: p.cargoConfigFile(), Target: cargoConfigTarget})
	}
}

// ConfigFile returns the path of the file that Grant writes.
func (p *Plan) ConfigFile() string {
	own, _ := config.UserFile(p.Request.User.getenv) // Grant says what is wrong
	return cmp.Or(p.cfg.Path, own)
}

func (p *Plan) cargoConfigFile() string {
	name := fmt.Sprintf("cargo-%.4x.toml", sha256.Sum256([]byte(p.sources.CargoConfig)))
	return filepath.Join(filepath.Dir(p.ConfigFile()), name)
}

// Change is one thing that an image would gain or lose.
type Change struct {
	Key   string `json:"key"` // of the image in the config
	Value string `json:"value"`
}

// Changes lists all that Grant would change in the image, but for its description.
func (p *Plan) Changes() (changes []Change) {
	before := p.cfg.Images[p.Image]
	after := before
	after.Mounts, after.Egress = slices.Clone(before.Mounts), slices.Clone(before.Egress)
	after.Env = maps.Clone(before.Env)
	p.edit(&after)
	had, has := settingsOf(before), settingsOf(after)
	for _, setting := range has {
		if !slices.Contains(had, setting) {
			changes = append(changes, setting)
		}
	}
	for _, setting := range had {
		if !slices.Contains(has, setting) {
			changes = append(changes, Change{setting.Key, "no longer " + setting.Value})
		}
	}
	return changes
}

func settingsOf(image config.Image) []Change {
	all := []Change{{"image", image.Image}, {"setup", image.Setup}}
	if image.Host {
		all = append(all, Change{"host", "this host's own programs, read-only"})
	}
	for _, mount := range image.Mounts {
		all = append(all, Change{"mounts", mount.Source})
	}
	for _, name := range slices.Sorted(maps.Keys(image.Env)) {
		all = append(all, Change{"env", name + "=" + image.Env[name]})
	}
	for _, host := range image.Egress {
		all = append(all, Change{"egress", host})
	}
	return slices.DeleteFunc(all, func(c Change) bool { return c.Value == "" })
}

// Grant makes the Changes in the operator's config. It first pulls or builds the image if it must,
// and writes the progress of that to out.
func (p *Plan) Grant(ctx context.Context, out io.Writer) (images.Saved, error) {
	if p.Found.Image.Image != "" {
		if err := p.Found.Fetch(ctx, p.cfg, p.Request.User.Environ, out); err != nil {
			return images.Saved{}, err
		}
	}
	if text := p.sources.CargoConfig; text != "" {
		file := p.cargoConfigFile()
		err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o644))
		if err := cmp.Or(err, os.Chmod(file, 0o644)); err != nil { // a sandbox's user reads it, whatever the umask
			return images.Saved{}, fmt.Errorf("save Cargo's mirror: %w", err)
		}
	}
	return images.Save(ctx, p.cfg, p.Image, p.edit, p.Request.User.getenv)
}

// Content returns the text of a new navra.toml.
func (p *Plan) Content() ([]byte, error) {
	content, err := p.Project.Format()
	return append([]byte(fileHeader), content...), err
}

// Write makes navra.toml, unless it is kept. It never writes through a link.
func (p *Plan) Write() error {
	content, err := p.Content()
	if p.Kept || err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(p.Request.Dir, project.File), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
