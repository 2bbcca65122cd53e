package main

import "errors"

func init() { workloads["slow-disk"] = (*bench).slowDisk }

// slowDisk runs W1 and W3 with 2 ms added to every sync, as on a cloud disk. It needs strace.
func (b *bench) slowDisk() error {
	const syncs = "fsync,fdatasync"
	b.wrapper = []string{"strace", "-D", "-f", "-qq", "--seccomp-bpf", "-o", "/dev/null", "-e", "trace=" + syncs, "-e", "inject=" + syncs + ":delay_enter=2000"}
	defer func() { b.wrapper = nil }()
	return errors.Join(
		b.withApp(wordCountApp, func(n *node) error { return b.wordCount(n, "W1 slow disk", 8) }),
		b.withApp(benchApp, func(n *node) error { return b.calls(n, "W3 slow disk") }),
	)
}
