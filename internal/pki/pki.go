// Package pki makes a certificate authority, issues its certificates, and builds TLS settings from them.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"regexp"
	"time"
)

// clockSkew is how far back a certificate is dated, for machines whose clocks are behind.
const clockSkew = time.Hour

// Pair is a certificate and its private key, in PEM.
type Pair struct{ Cert, Key []byte }

// NewCA makes an authority. Its certificates cannot issue others.
func NewCA(name string, validFor time.Duration) (Pair, error) {
	return sign(nil, name, validFor, &x509.Certificate{
		IsCA: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	})
}

var hostName = regexp.MustCompile(`^(\*\.)?[\w-]+(\.[\w-]+)*$`)

// IssueNode issues a certificate for a server at these host names and IP addresses. It also serves as a
// client's, since nodes dial each other.
func (ca Pair) IssueNode(name string, hosts []string, validFor time.Duration) (Pair, error) {
	template := &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if hostName.MatchString(host) {
			template.DNSNames = append(template.DNSNames, host)
		} else {
			return Pair{}, fmt.Errorf("%q is not an IP address or an ASCII host name; give it without a scheme or port", host)
		}
	}
	return ca.issue(name, validFor, template)
}

// IssueClient issues a certificate whose common name is name, and which no server can use as its own.
func (ca Pair) IssueClient(name string, validFor time.Duration) (Pair, error) {
	return ca.issue(name, validFor, &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
}

func (ca Pair) issue(name string, validFor time.Duration, template *x509.Certificate) (Pair, error) {
	issuer, err := tls.X509KeyPair(ca.Cert, ca.Key)
	switch {
	case err != nil:
		return Pair{}, fmt.Errorf("read CA: %w", err)
	case !issuer.Leaf.IsCA:
		return Pair{}, fmt.Errorf("the certificate of %q is not a CA's", issuer.Leaf.Subject.CommonName)
	case time.Now().After(issuer.Leaf.NotAfter):
		return Pair{}, fmt.Errorf("the CA expired on %s", issuer.Leaf.NotAfter.Format(time.DateOnly))
	}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	return sign(&issuer, name, min(validFor, time.Until(issuer.Leaf.NotAfter)), template)
}

// sign makes a key and its certificate, which signs itself if there is no issuer.
func sign(issuer *tls.Certificate, name string, validFor time.Duration, template *x509.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, fmt.Errorf("make key: %w", err)
	}
	template.Subject, template.BasicConstraintsValid = pkix.Name{CommonName: name}, true
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSkew), time.Now().Add(validFor)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return Pair{}, fmt.Errorf("make certificate: %w", err)
	}
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
	}, nil
}
