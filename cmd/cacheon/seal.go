package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/cacheon-go/cacheon/manifest"
)

// keyVariable names the file of the private key, as it does for the validator.
const keyVariable = "CACHEON_BUNDLE_DECRYPTION_KEY"

// privateKey reads the key that opens sealed packages. It is nil if none is named.
func (a *app) privateKey() (*manifest.Key, error) {
	path := cmp.Or(a.unsealFile, os.Getenv(keyVariable))
	if path == "" {
		return nil, nil
	}
	if _, err := manifest.ParseKey(path); err == nil { // an error about the file would print the secret
		return nil, errors.New("--unseal and " + keyVariable + " take the path of a file that holds the private key, not the key itself")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("the private key: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, 1<<10))
	if err != nil {
		return nil, fmt.Errorf("the private key: %w", err)
	}
	key, err := manifest.ParseKey(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s holds no private key: %w", path, err)
	}
	return key, nil
}

// snapshot opens a folder or a package, and reads the private key only if the package is sealed.
func (a *app) snapshot(name string) (*manifest.Tree, error) {
	tree, err := manifest.OpenTree(name)
	if !errors.Is(err, manifest.ErrSealed) {
		return tree, err
	}
	key, keyErr := a.privateKey()
	if key == nil {
		return nil, cmp.Or(keyErr, fmt.Errorf("%s: %w; name the key's file with --unseal", name, err))
	}
	return manifest.OpenSealed(name, key)
}

// sealKey reads the value of --seal. It goes into the package as it is, so it must not be the private key.
func (a *app) sealKey(text string) (*manifest.Key, error) {
	public, err := manifest.ParseKey(text)
	if err != nil {
		return nil, fmt.Errorf("--seal takes the validator's public key: %w", err)
	}
	if private, _ := a.privateKey(); private != nil && *private == *public {
		return nil, fmt.Errorf("--seal was given the private key, which the package would reveal; its public key is %x", private.Public()[:])
	}
	return public, nil
}
