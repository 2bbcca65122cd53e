package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"

	"software.sslmate.com/src/go-pkcs12"
)

// ConvertJKS says how to make a PKCS#12 file of a Java key store.
func ConvertJKS(path string) string {
	return fmt.Sprintf("convert it with `keytool -importkeystore -srckeystore %s -destkeystore %[1]s.p12 -deststoretype PKCS12`, and name that file", path)
}

// readStore returns the certificates and the key in a file of PEM or PKCS#12, as PEM.
func readStore(path, password string) ([]byte, error) {
	content, err := os.ReadFile(path)
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(content, []byte("\xfe\xed\xfe\xed")), bytes.HasPrefix(content, []byte("\xce\xce\xce\xce")):
		return nil, fmt.Errorf("%s is a JKS key store, which only Java reads; %s", path, ConvertJKS(path))
	case len(content) < 2 || content[0] != 0x30 || content[1] < 0x80: // PKCS#12 is one long ASN.1 sequence
		return ReadText(path)
	}
	var text []byte
	certs, err := pkcs12.DecodeTrustStore(content, password)
	if err != nil && !errors.Is(err, pkcs12.ErrIncorrectPassword) {
		key, leaf, chain, err := pkcs12.DecodeChain(content, password)
		if err != nil {
			return nil, fmt.Errorf("%s holds neither trusted certificates nor one key with its certificate (%w); export it as PEM with `openssl pkcs12 -noenc -in %[1]s`", path, err)
		}
		private, err := x509.MarshalPKCS8PrivateKey(key)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		text, certs = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), append([]*x509.Certificate{leaf}, chain...)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, cert := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return text, nil
}
