package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// credentialName is a file's name, and neither . nor .. nor a path.
var credentialName = regexp.MustCompile(`^[\w@-][\w.@-]{0,254}$`)

// Credential reads the systemd credential that an api_key_credential names. Load
// leaves this to whoever uses the key, since only the service has credentials.
func Credential(name string, getenv func(string) string) (string, error) {
	fix := fmt.Sprintf("add LoadCredential=%s:FILE to navrad's systemd unit and restart it, or use api_key_file", name)
	dir := credentialsDir(getenv)
	if dir == "" {
		return "", fmt.Errorf("api_key_credential needs $CREDENTIALS_DIRECTORY, which is not set: %s", fix)
	}
	text, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return "", fmt.Errorf("api_key_credential cannot be read (%w): %s", err, fix)
	}
	return string(text), nil
}

func credentialsDir(getenv func(string) string) string {
	if dir := getenv("CREDENTIALS_DIRECTORY"); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return ""
}
