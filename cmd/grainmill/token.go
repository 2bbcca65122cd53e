package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/pki"
)

func tokenCommand() *cobra.Command {
	return parentOf("token", "Create, list and revoke tokens", tokenCreateCommand(), &cobra.Command{
		Use:     "list",
		Short:   "Print every token, without its secret",
		Example: "  grainmill token list --token-file grainmill-data/admin.token",
		Args:    exactly(0),
		RunE: withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			tokens, err := c.Tokens(ctx)
			for i := 0; i < len(tokens) && err == nil; i++ {
				err = output.Encode(tokens[i])
			}
			return err
		}),
	}, &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Delete a token, and end the calls and streams that use it",
		Example: "  grainmill token revoke checkout --token-file grainmill-data/admin.token",
		Args:    exactly(1),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			return c.RevokeToken(ctx, args[0])
		}),
	})
}

func tokenCreateCommand() *cobra.Command {
	var (
		token    client.Token
		rights   []string
		allApps  bool
		validFor lifetime
		out      string
	)
	cmd := &cobra.Command{
		Use:   "create NAME --rights RIGHT,... {--app APP,... | --all-apps}",
		Short: "Make a token, and print its secret this once",
		Example: "  grainmill token create checkout --rights append,invoke --app shop --out checkout.token\n" +
			"  grainmill token create reports --rights read --all-apps --certificate",
		Args: exactly(1),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			token.Name, token.Rights = args[0], api.Each(rights, func(r string) client.Right { return client.Right(r) })
			if allApps {
				token.Apps = []string{client.AllApps}
			}
			if validFor != 0 {
				token.Expires = time.Now().Add(time.Duration(validFor)).UnixMilli()
			}
			if _, err := os.Lstat(out); err == nil {
				return fmt.Errorf("%s exists, and is never overwritten", out)
			}
			created, err := c.CreateToken(ctx, token)
			if err != nil {
				return err
			}
			if out != "" {
				if err := pki.WriteNew(out, []byte(created.Secret+"\n"), 0o600); err != nil {
					return errors.Join(err, c.RevokeToken(ctx, token.Name))
				}
				created.Secret = ""
			}
			return output.Encode(created)
		}),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&rights, "rights", nil, "what it may do: any `RIGHT` of read, append, invoke, write and admin")
	flags.StringSliceVar(&token.Apps, "app", nil, "an `APP` on which it has the rights")
	flags.BoolVar(&allApps, "all-apps", false, "give the rights on every app, and on the server itself")
	flags.Var(&validFor, "valid-for", "expire after this long, such as 12h or 90d (default: never)")
	flags.BoolVar(&token.Certificate, "certificate", false, "make no secret, and give the rights to the client certificates named NAME")
	flags.StringVar(&out, "out", "", "write the secret to this new `FILE`, with mode 0600, instead of printing it")
	cmd.MarkFlagsOneRequired("rights")
	cmd.MarkFlagsOneRequired("app", "all-apps")
	cmd.MarkFlagsMutuallyExclusive("app", "all-apps")
	cmd.MarkFlagsMutuallyExclusive("certificate", "out")
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("rights", cobra.FixedCompletions(
		api.Each(auth.Rights, func(r auth.Right) string { return string(r) }), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}
