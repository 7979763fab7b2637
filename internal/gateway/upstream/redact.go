package upstream

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.uber.org/zap"

	"navrad/internal/text/clip"
)

const (
	redacted = "[redacted]"

	// minSecret keeps values such as "1" and "false" from being struck out of every answer.
	minSecret = 6

	maxLogged = 4 << 10
)

// secretName matches the names under which people put credentials.
var secretName = regexp.MustCompile(
	`(?i)(key|token|auth)($|[_-])|secret|passw|passphrase|authorization|credential|cookie|(^|[_-])(pat|pass|sig)$`)

// secrets lists the values that are, or by their names look like, credentials.
func (t target) secrets() []string {
	var found []string
	named := func(name, value string) {
		if secretName.MatchString(name) {
			found = append(found, value)
		}
	}
	inURL := func(value string) {
		u, err := url.Parse(value)
		if err != nil {
			return
		}
		password, _ := u.User.Password()
		found = append(found, password)
		for name, values := range u.Query() {
			named(name, values[0])
		}
	}
	inURL(t.URL)
	for _, value := range t.Headers {
		_, credential, _ := strings.Cut(value, " ") // after a scheme, such as Basic
		found = append(found, value, credential)
	}
	for _, name := range t.PassEnv {
		if !slices.Contains(inherited, name) {
			found = append(found, t.environ[name])
		}
	}
	for _, variables := range []map[string]string{t.environ, t.Variables} {
		for name, value := range variables {
			named(name, value)
			inURL(value)
		}
	}
	for i, arg := range t.Command {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && strings.HasPrefix(arg, "-") && i+1 < len(t.Command) {
			value = t.Command[i+1]
		}
		named(name, value)
		inURL(arg)
		inURL(value)
	}
	var secrets []string
	for _, value := range found {
		for line := range strings.Lines(value) {
			line = strings.TrimSpace(line)
			if len(line) >= minSecret {
				secrets = append(secrets, line)
			}
		}
	}
	if t.key != "" {
		secrets = append(secrets, t.key)
	}
	return secrets
}

// redactor strikes out credentials. Text goes through it before it is cut, which
// could leave half of one.
type redactor struct{ *strings.Replacer }

// newRedactor covers all the servers, since one may read the files of another.
func newRedactor(targets []target) redactor {
	var spellings []string
	for _, t := range targets {
		for _, secret := range t.secrets() {
			escaped, _ := json.Marshal(secret) // a string
			spellings = append(spellings, secret, unquoted(escaped), unquoted(encode(secret)),
				url.QueryEscape(secret), base64.RawStdEncoding.EncodeToString([]byte(secret)))
		}
	}
	// Longest first, for a secret that begins with another.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, redacted)
	}
	return redactor{strings.NewReplacer(pairs...)}
}

func unquoted(text []byte) string { return string(text[1 : len(text)-1]) }

// tree redacts decoded JSON, where no escape can hide a secret.
func (r redactor) tree(value any) any {
	switch v := value.(type) {
	case string:
		return r.Replace(v)
	case json.Number:
		if text := r.Replace(v.String()); text != v.String() {
			return text
		}
	case []any:
		for i := range v {
			v[i] = r.tree(v[i])
		}
	case map[string]any:
		clean := make(map[string]any, len(v))
		for name, member := range v {
			clean[r.Replace(name)] = r.tree(member)
		}
		return clean
	}
	return value
}

// field makes a server's words fit for the log.
func (r redactor) field(name, text string) zap.Field {
	text = strings.TrimSpace(text)
	if text == "" {
		return zap.Skip()
	}
	return zap.String(name, clip.Printable(clip.Marked(r.Replace(text), maxLogged)))
}
