// Command wordcount counts the words of text files on Grainmill.
//
//	go run ./samples/wordcount [--server ADDR] FILE...
//
// It appends each line as an event, waits until all have been counted, and prints the figures. Without
// --server it starts a server of its own, in a temporary directory.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/samples/wordcount/actions"
	"github.com/grainmill/grainmill/server"
)

const appName = "wordcount"

//go:embed app.yaml
var appFile []byte

func main() {
	addr := pflag.String("server", "", "a server that runs samples/wordcount/app.yaml, as `HOST:PORT`")
	top := pflag.Int("top", 10, "how many of the most frequent words to print")
	pflag.Parse()
	if pflag.NArg() == 0 {
		fmt.Fprintf(os.Stderr, "usage: wordcount [flags] FILE...\n%s", pflag.CommandLine.FlagUsages())
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *addr, pflag.Args(), *top); err != nil {
		fmt.Fprintln(os.Stderr, "wordcount:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, addr string, paths []string, top int) error {
	// Counts cannot be taken back, so every file is read through before any line is sent.
	for _, path := range paths {
		if err := readLines(path, func(string) error { return nil }); err != nil {
			return err
		}
	}
	if addr == "" {
		return withOwnServer(ctx, func(addr string) error { return count(ctx, addr, paths, top) })
	}
	return count(ctx, addr, paths, top)
}

func withOwnServer(ctx context.Context, use func(addr string) error) error {
	dir, err := os.MkdirTemp("", "wordcount")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := server.Start(server.Config{Data: dir, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Actions: actions.All})
	if err != nil {
		return err
	}
	if _, err = s.DeploySource(ctx, "app.yaml", appFile); err == nil {
		err = use(s.Addr())
	}
	return errors.Join(err, s.Close())
}

func count(ctx context.Context, addr string, paths []string, top int) error {
	options := []client.Option{client.WithRetryFor(time.Minute)}
	if token := os.Getenv("GRAINMILL_TOKEN"); token != "" {
		options = append(options, client.WithToken(token))
	}
	c, err := client.Dial(addr, options...)
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	if _, err := c.App(ctx, appName); err != nil {
		return err
	}
	for _, path := range paths {
		if err := appendFile(ctx, c.Topic(appName, "line_topic"), path); err != nil {
			return err
		}
	}
	if err := c.Wait(ctx, appName); err != nil {
		return err
	}
	if err := printDocs(ctx, c.Table(appName, "doc_stats_table"), paths); err != nil {
		return err
	}
	return printTop(ctx, c.Table(appName, "words_table"), top)
}
