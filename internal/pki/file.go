package pki

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadText reads a file of PEM or a token, as UTF-8 without a byte order mark.
func ReadText(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	return text, err
}

// ReadPair reads a certificate and its key.
func ReadPair(certFile, keyFile string) (Pair, error) { return readPair(certFile, keyFile, "") }

func readPair(certFile, keyFile, password string) (p Pair, err error) {
	if p.Cert, err = readStore(certFile, password); err != nil {
		return Pair{}, fmt.Errorf("read certificate: %w", err)
	}
	if p.Key, err = readStore(keyFile, password); err != nil {
		return Pair{}, fmt.Errorf("read key: %w", err)
	}
	return p, nil
}

// Write makes both files or neither, and never replaces one. Only its owner can read the key.
func (p Pair) Write(certFile, keyFile string) error {
	if err := WriteNew(keyFile, p.Key, 0o600); err != nil {
		return err
	}
	if err := WriteNew(certFile, p.Cert, 0o644); err != nil {
		return errors.Join(err, os.Remove(keyFile))
	}
	return nil
}

// WriteNew writes and syncs a file that must not exist yet.
func WriteNew(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
