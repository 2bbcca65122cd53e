package engine

import (
	"fmt"
	"os"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/space"
)

// diskProblem says which disk is nearly full and what follows from that, or nothing.
func (e *Engine) diskProblem() string {
	level, node := e.node.Fullest()
	if level == space.Ample {
		return ""
	}
	disk, effect := "the server's disk", "writes are refused"
	if len(e.node.Catalog().Members) > 1 {
		disk = fmt.Sprintf("the disk of node %s", node)
	}
	if level >= space.Critical {
		effect += " and turns wait"
	}
	return fmt.Sprintf("%s is nearly full, so %s until space is freed or data is deleted", disk, effect)
}

// noRoom returns the error for a new write from outside, or nil. A repeat of one that was taken must not get it.
func (e *Engine) noRoom() error {
	if problem := e.diskProblem(); problem != "" {
		return fault.Full.Errorf("%s; nothing was stored", problem)
	}
	return nil
}

func (e *Engine) turnsWait() bool {
	level, _ := e.node.Fullest()
	return level >= space.Critical
}

// roomForBinary lets a deploy use the reserve, as a new version may be what stops the growth.
func (e *Engine) roomForBinary(f *os.File) error {
	const copies = 3 // the log, the catalogue and the file that runs
	info, err := f.Stat()
	if err == nil && copies*info.Size() > e.node.Disk().Spare() {
		return fault.Full.Errorf("the server's disk is too full for a binary of %d bytes", info.Size())
	}
	return err
}
