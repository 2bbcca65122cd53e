package handler

import (
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/grainmill/grainmill/internal/heap"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/wire"
)

// Serve makes the program a plugin. Call it from main. It ends the process when the server goes away.
func Serve(actions Actions, options ...Option) {
	if err := serve(actions.Program(options...)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(p *turn.Program) error {
	if os.Getenv(wire.LinkEnv) == "" {
		return turn.ErrNotStarted
	}
	file := os.NewFile(wire.LinkFD, "link")
	conn, err := net.FileConn(file)
	if err != nil {
		return fmt.Errorf("open link: %w", err)
	}
	file.Close() // conn has a copy, which programs that a handler starts do not inherit
	heap.Tune()
	var level slog.Level
	_ = level.UnmarshalText([]byte(os.Getenv(wire.LinkEnv))) // a server of another version is told so by the offer
	return turn.Serve(conn, p, level)
}
