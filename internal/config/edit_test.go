package config

import (
	"strings"
	"testing"
)

func TestEditingAnImageRewritesOnlyWhatChanges(t *testing.T) {
	toHost := func(i *Image) { i.Host, i.Image = true, "" }
	for name, c := range map[string]struct {
		before string
		edit   func(*Image)
		after  string
	}{
		"a new file": {"", toHost, "[images.go]\nhost = true\n"},
		"a file with no last newline": {
			"# mine\n[budget]\nmax_depth = 1 # few", toHost,
			"# mine\n[budget]\nmax_depth = 1 # few\n\n[images.go]\nhost = true\n",
		},
		"carriage returns": {"[images.go]\r\nimage = 'a'\r\n", toHost, "[images.go]\r\nhost = true\r\n"},
		"comments and other keys": {
			"[images.go] # ours\n# why\nimage = 'a#b'   # pinned\n" +
				"mounts = [{source = '/usr', target = '/a'}]\n\n# next\n[budget]\n",
			func(i *Image) { i.Image, i.Description = "c", "two\n\"lines\"" },
			"[images.go] # ours\n# why\nimage = \"c\"   # pinned\nmounts = [{source = '/usr', target = '/a'}]\n" +
				"description = \"two\\n\\\"lines\\\"\"\n\n# next\n[budget]\n",
		},
		"subsections": {
			"[images.go]\nenv.A = '1'\n[[images.go.mounts]]\nsource = '/usr'\ntarget = '/a'\n[budget]\nmax_depth = 1\n",
			func(i *Image) { i.Env["B"], i.Mounts[0].Target = "2", "/b" },
			"[images.go]\nenv = {A = \"1\", B = \"2\"}\nmounts = [\n  {source = \"/usr\", target = \"/b\"},\n]\n" +
				"[budget]\nmax_depth = 1\n",
		},
		"a header inside a string": {
			"[images.go]\ndescription = '''\n[budget]\n'''\n", toHost,
			"[images.go]\ndescription = '''\n[budget]\n'''\nhost = true\n",
		},
		"the only image stays the default": {
			"[server]\nwarm_pool = 1\n[images.py]\n", toHost,
			"[server]\nwarm_pool = 1\ndefault_image = \"py\"\n[images.py]\n\n[images.go]\nhost = true\n",
		},
		"an image of the section's own name": {"", func(*Image) {}, "[images.go]\n"},
	} {
		t.Run(name, func(t *testing.T) {
			after, err := EditImage([]byte(c.before), t.TempDir()+"/config.toml", "go", c.edit, home.get)
			if err != nil || string(after) != c.after {
				t.Errorf("got %v and\n%s\nwant\n%s", err, after, c.after)
			}
		})
	}
}

func TestAnEditThatWouldBreakTheFileIsRefused(t *testing.T) {
	for before, edit := range map[string]func(*Image){
		"":                              func(i *Image) { i.Env = map[string]string{"NAVRA_TOKEN": "x"} },
		"images = {go = {image = 'a'}}": func(i *Image) { i.Image = "b" },
	} {
		after, err := EditImage([]byte(before), t.TempDir()+"/config.toml", "go", edit, home.get)
		if err == nil || !strings.Contains(err.Error(), "is left as it was") {
			t.Errorf("%q: got %v and\n%s", before, err, after)
		}
	}
}
