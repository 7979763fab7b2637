package token

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Key signs and verifies tokens. It is safe for concurrent use.
type Key struct {
	private ed25519.PrivateKey
	id      string
}

// OpenKey reads the key at path, first making it, for its owner alone, if there
// is none. Processes that race to make it all end with the same key.
func OpenKey(path string) (*Key, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := createKey(path); err != nil {
			return nil, fmt.Errorf("make the signing key: %w", err)
		}
	case err == nil && info.Mode().Perm()&0o077 != 0:
		return nil, fmt.Errorf("the signing key is open to other users: run chmod 600 %s", path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the signing key: %w", err)
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, ok := parsed.(ed25519.PrivateKey); ok {
			sum := sha256.Sum256(private.Public().(ed25519.PublicKey))
			return &Key{private: private, id: "root-" + hex.EncodeToString(sum[:8])}, nil
		}
	}
	return nil, fmt.Errorf("%s is not an Ed25519 key in PEM form: restore it, or remove it and make new tokens", path)
}

// createKey links a finished file into place, so that nobody reads half a key
// and the loser of a race replaces nothing.
func createKey(path string) error {
	_, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), ".key-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(pem.Encode(file, &pem.Block{Type: "PRIVATE KEY", Bytes: der}), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Link(file.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return dir.Sync()
}

// Root returns the claims that every token of k descends from. They hold
// everything, never expire, and are never valid as a token themselves.
func (k *Key) Root() Claims {
	return Claims{ID: k.id, Subject: issuer, Grant: Grant{Operations: []string{Any}, Tools: []string{Any}}}
}

// NewID returns a random token ID of lower-case letters and digits.
func NewID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}
