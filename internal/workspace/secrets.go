package workspace

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"navrad/ifc"
)

var secret = ifc.Label{Confidentiality: ifc.Secret}

// gitDir holds every past version of every labelled file, and remotes' credentials.
const gitDir = ".git"

var (
	secretNames = []string{
		gitDir, ".envrc", ".netrc", "_netrc", ".git-credentials", ".pgpass", ".pypirc", ".htpasswd",
	}
	secretExtensions = []string{".env", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore"}
	secretStems      = []string{".env", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}
	copyExtensions   = []string{".bak", ".backup", ".old", ".orig", ".save", ".swp", ".local"}
	exampleWords     = []string{"example", "sample", "template", "tmpl", "dist"}
	pemExtensions    = []string{".pem", ".crt", ".cer", ".cert", ".asc", ".ovpn"}

	privateKey     = regexp.MustCompile(`^\s*-+ ?BEGIN [A-Z0-9 ]*PRIVATE KEY`)
	serviceAccount = regexp.MustCompile(`"private_key"\s*:\s*"-----BEGIN`)
)

// secretName reports whether a file or folder is secret by its name alone.
func secretName(name string) bool {
	name = original(name)
	words := strings.FieldsFunc(strings.TrimSuffix(name, ".env"), isSeparator)
	if filepath.Ext(name) == ".pub" || len(words) > 0 && slices.Contains(exampleWords, words[len(words)-1]) {
		return false
	}
	if slices.Contains(secretNames, name) || slices.Contains(secretExtensions, filepath.Ext(name)) {
		return name != "public.key" && !strings.HasSuffix(name, ".pub.key")
	}
	return slices.ContainsFunc(secretStems, func(stem string) bool {
		rest, ok := strings.CutPrefix(name, stem)
		return ok && (rest == "" || isSeparator(rune(rest[0])))
	})
}

// original returns, in lower case, the name that a backup was made from.
func original(name string) string {
	name = strings.Trim(strings.ToLower(name), "~#")
	for slices.Contains(copyExtensions, filepath.Ext(name)) {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return name
}

func isSeparator(r rune) bool { return r == '.' || r == '-' || r == '_' || r == ' ' }

// mayBundleKey reports whether a file is of a kind in which a private key can
// follow any amount of other text.
func mayBundleKey(name string) bool {
	return slices.Contains(pemExtensions, filepath.Ext(original(name)))
}

// holdsKey reports whether a file that begins with head is a private key, or a
// bundle with one. Source code that mentions a key's header is neither.
func holdsKey(name string, head []byte) bool {
	if !bytes.Contains(head, []byte("PRIVATE KEY")) {
		return false
	}
	return mayBundleKey(name) || privateKey.Match(head) || filepath.Ext(original(name)) == ".json" && serviceAccount.Match(head)
}
