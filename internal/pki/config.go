package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// Files names the PEM or PKCS#12 files of one side of a connection.
type Files struct {
	Cert, Key string // its own
	CA        string // the authorities that it trusts for the other side

	Password, CAPassword string // of files in PKCS#12
}

// Server returns the settings of a server. With a CA, it verifies the certificate of a client that has one.
func (f Files) Server() (*tls.Config, error) {
	own, err := f.load()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own.current(), nil }}
	if f.CA != "" {
		config.ClientAuth = tls.VerifyClientCertIfGiven
		config.ClientCAs, err = readPool(f.CA, f.CAPassword)
	}
	return config, err
}

// Client returns the settings of a client, for which each file is optional. Without a CA it trusts the system's.
func (f Files) Client() (config *tls.Config, err error) {
	config = &tls.Config{}
	if f.Cert != "" || f.Key != "" {
		own, err := f.load()
		if err != nil {
			return nil, err
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own.current(), nil }
	}
	if f.CA != "" {
		config.RootCAs, err = readPool(f.CA, f.CAPassword)
	}
	return config, err
}

func readPool(path, password string) (*x509.CertPool, error) {
	text, err := readStore(path, password)
	if err != nil {
		return nil, fmt.Errorf("read CA: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("read CA: %s holds no certificate in PEM", path)
	}
	return pool, nil
}

// renewable is a certificate that follows its files, so that renewing it needs no restart.
type renewable struct {
	files Files
	mu    sync.Mutex
	saved []byte // the file that cert came from
	cert  *tls.Certificate
}

func (f Files) load() (*renewable, error) {
	if f.Cert == "" || f.Key == "" {
		return nil, errors.New("TLS needs both a certificate and its key")
	}
	r := &renewable{files: f}
	return r, r.read()
}

func (r *renewable) read() error {
	saved, err := os.ReadFile(r.files.Cert)
	if err == nil && r.cert != nil && bytes.Equal(saved, r.saved) { // opening PKCS#12 is slow by design
		return nil
	}
	pair, err := readPair(r.files.Cert, r.files.Key, r.files.Password)
	if err != nil {
		return err
	}
	cert, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return fmt.Errorf("read certificate %s with key %s: %w", r.files.Cert, r.files.Key, err)
	}
	if time.Now().After(cert.Leaf.NotAfter) {
		return fmt.Errorf("certificate %s expired on %s", r.files.Cert, cert.Leaf.NotAfter.Format(time.DateOnly))
	}
	r.saved, r.cert = saved, &cert
	return nil
}

func (r *renewable) current() *tls.Certificate {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.read() // the two files do not match halfway through a renewal, and the last good pair serves
	return r.cert
}
