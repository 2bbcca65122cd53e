package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/pki"
	"github.com/grainmill/grainmill/server"
)

// securityFlags serve clients and servers alike, but only clients fall back on the environment.
var securityFlags struct {
	pki.Files
	tls, requireClientCert bool
	adminTokenFile         string
}

func addTLSFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&securityFlags.CA, "tls-ca", "", "trust the authority in `FILE` for the other side's certificate (clients: $GRAINMILL_TLS_CA)")
	flags.StringVar(&securityFlags.Cert, "tls-cert", "", "show the certificate in `FILE` (clients: $GRAINMILL_TLS_CERT)")
	flags.StringVar(&securityFlags.Key, "tls-key", "", "the `FILE` with the key of --tls-cert (clients: $GRAINMILL_TLS_KEY)")
	flags.BoolVar(&securityFlags.tls, "tls", false, "use TLS on loopback too, which the other --tls flags imply")
}

func addServerSecurityFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&securityFlags.requireClientCert, "require-client-cert", false, "refuse every connection that has no certificate of --tls-ca")
	flags.StringVar(&securityFlags.adminTokenFile, "admin-token-file", "", "take the admin token from `FILE` instead of making one")
}

// secure puts the flags into a server's settings.
func secure(config *server.Config) (err error) {
	f := securityFlags
	config.TLS = server.TLS{Cert: f.Cert, Key: f.Key, CA: f.CA, RequireClientCert: f.requireClientCert}
	if (f.tls || config.TLS != server.TLS{}) && (f.Cert == "" || f.Key == "") {
		return errors.New("a server with TLS needs --tls-cert and --tls-key, which `grainmill cert` makes")
	}
	if f.adminTokenFile != "" {
		config.AdminToken, err = readToken(f.adminTokenFile)
	} else if config.Join != "" {
		config.AdminToken, err = clientToken()
	}
	return err
}

func clientToken() (string, error) {
	if remoteFlags.tokenFile != "" {
		return readToken(remoteFlags.tokenFile)
	}
	return strings.TrimSpace(os.Getenv("GRAINMILL_TOKEN")), nil
}

func readToken(path string) (string, error) {
	text, err := pki.ReadText(path)
	if err != nil {
		return "", fmt.Errorf("read token: %w", err)
	}
	token := strings.TrimSpace(string(text))
	if err := auth.CheckSecret(token); err != nil {
		return "", fmt.Errorf("read %s: %w", path, err)
	}
	return token, nil
}

// credentials returns a client's token and TLS settings, from the flags or the environment.
func credentials() (options []client.Option, err error) {
	token, err := clientToken()
	if err != nil {
		return nil, err
	}
	if token != "" {
		options = append(options, client.WithToken(token))
	}
	files := pki.Files{
		CA:   cmp.Or(securityFlags.CA, os.Getenv("GRAINMILL_TLS_CA")),
		Cert: cmp.Or(securityFlags.Cert, os.Getenv("GRAINMILL_TLS_CERT")),
		Key:  cmp.Or(securityFlags.Key, os.Getenv("GRAINMILL_TLS_KEY")),
	}
	if !securityFlags.tls && files == (pki.Files{}) {
		return options, nil
	}
	config, err := files.Client()
	return append(options, client.WithTLS(config)), err
}
