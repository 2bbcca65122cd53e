package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/pki"
)

// certFiles is where a certificate and its key are.
type certFiles struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

func certFilesOf(dir, name string) certFiles {
	return certFiles{filepath.Join(dir, name+".crt"), filepath.Join(dir, name+".key")}
}

func (f certFiles) save(pair pki.Pair) error {
	if err := os.MkdirAll(filepath.Dir(f.Key), 0o700); err != nil {
		return err
	}
	if err := pair.Write(f.Cert, f.Key); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w, and is never overwritten; move it away first", err)
	} else if err != nil {
		return err
	}
	return output.Encode(f)
}

func certCommand() *cobra.Command {
	var (
		dir         string
		hosts       []string
		caLife      = lifetime(3650 * day)
		certLife    = lifetime(365 * day)
		issuingWith = func(issue func(ca pki.Pair, name string) (pki.Pair, error)) runFunc {
			return func(_ *cobra.Command, args []string) error {
				if err := auth.CheckName(args[0]); err != nil {
					return err
				}
				files := certFilesOf(dir, "ca")
				ca, err := pki.ReadPair(files.Cert, files.Key)
				if err != nil {
					return fmt.Errorf("%w\nmake the authority with `grainmill cert ca`, or give its --dir", err)
				}
				pair, err := issue(ca, args[0])
				if err != nil {
					return err
				}
				return certFilesOf(dir, args[0]).save(pair)
			}
		}
	)
	ca := &cobra.Command{
		Use:     "ca",
		Short:   "Make a certificate authority: ca.crt and ca.key",
		Example: "  grainmill cert ca",
		Args:    exactly(0),
		RunE: func(*cobra.Command, []string) error {
			pair, err := pki.NewCA("Grainmill CA", time.Duration(caLife))
			if err != nil {
				return err
			}
			return certFilesOf(dir, "ca").save(pair)
		},
	}
	node := &cobra.Command{
		Use:     "node NAME",
		Short:   "Make a server's certificate: NAME.crt and NAME.key",
		Long:    "Make a server's certificate: NAME.crt and NAME.key. It is good for each --host, or else for NAME, and for loopback.",
		Example: "  grainmill cert node mill1 --host mill1.example.com,192.0.2.11",
		Args:    exactly(1),
		RunE: issuingWith(func(ca pki.Pair, name string) (pki.Pair, error) {
			if len(hosts) == 0 {
				hosts = []string{name}
			}
			return ca.IssueNode(name, append(hosts, "localhost", "127.0.0.1", "::1"), time.Duration(certLife))
		}),
	}
	client := &cobra.Command{
		Use:     "client NAME",
		Short:   "Make a client's certificate: NAME.crt and NAME.key",
		Long:    "Make a client's certificate: NAME.crt and NAME.key. It has no rights until `grainmill token create NAME --certificate`.",
		Example: "  grainmill cert client checkout",
		Args:    exactly(1),
		RunE: issuingWith(func(ca pki.Pair, name string) (pki.Pair, error) {
			return ca.IssueClient(name, time.Duration(certLife))
		}),
	}
	node.Flags().StringSliceVar(&hosts, "host", nil, "a `HOST` name or IP address by which clients reach the server")
	for cmd, life := range map[*cobra.Command]*lifetime{ca: &caLife, node: &certLife, client: &certLife} {
		cmd.Flags().Var(life, "valid-for", "how long the certificate lasts")
	}
	cmd := parentOf("cert", "Make a certificate authority, and certificates for TLS", ca, node, client)
	cmd.PersistentFlags().StringVar(&dir, "dir", "certs", "the `DIR` of the authority and its certificates")
	return cmd
}
