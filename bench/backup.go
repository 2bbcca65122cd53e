package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/grainmill/grainmill/client"
)

func init() {
	workloads["backup"] = func(b *bench) error {
		for _, millions := range []int{1, 10} {
			if err := b.withApp(benchApp, func(n *node) error { return b.backUpAndRestore(n, millions) }); err != nil {
				return err
			}
		}
		return nil
	}
}

// backUpAndRestore times both commands on a server that holds W2's events and counters, and verifies the copy.
func (b *bench) backUpAndRestore(n *node, millions int) error {
	data, want, err := b.input("w2-%02d.bin", millions)
	if err != nil {
		return err
	}
	if err := errors.Join(b.appendEvents(n.Topic("bench", "events"), data), n.Wait(b.ctx, "bench")); err != nil {
		return err
	}
	file, restored := filepath.Join(b.scratch, "backup"), filepath.Join(b.scratch, "restored")
	defer os.Remove(file)
	defer os.RemoveAll(restored)
	start := time.Now()
	if _, err := b.command(b.binary, "backup", file, "--server", n.addr, "--token-file", filepath.Join(n.data, "admin.token")); err != nil {
		return err
	}
	backedUp := time.Now()
	if _, err := b.command(b.binary, "restore", file, "--data", restored); err != nil {
		return err
	}
	restoring := time.Since(backedUp)
	info, err := os.Stat(file)
	if err := errors.Join(err, b.verifyRestored(restored, want)); err != nil {
		return err
	}
	note := fmt.Sprintf("%d MB of events, and their counters, in a file of %d MB; verified", want.records*eventSize/1e6, info.Size()/1e6)
	b.report(fmt.Sprintf("backup of %dM events s", millions), backedUp.Sub(start).Seconds(), note)
	b.report(fmt.Sprintf("restore of %dM events s", millions), restoring.Seconds(), note)
	return nil
}

func (b *bench) verifyRestored(dir string, want sums) (err error) {
	n, err := b.serve(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.stop()) }()
	var logged sums
	for event, err := range n.Topic("bench", "events").Read(b.ctx, client.Oldest()) {
		if err != nil {
			return err
		}
		logged.addWord(event.Key, 1)
	}
	counted, err := b.countSums(n.Table("bench", "counters"))
	return errors.Join(err, logged.check(want), counted.check(want))
}
