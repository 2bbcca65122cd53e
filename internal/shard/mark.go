package shard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// mark is a file beside the databases that says how far a replica has applied.
//
// Pebble takes a write-ahead log or a manifest that is cut short, garbled near its end or missing for the traces
// of a crash, and opens as it was some time before. Only a witness outside it can tell. The mark is written
// after its entries are synced and is never synced itself, so it costs little, and may lag but never leads.
type mark struct {
	file vfs.File
	text [8 + checksumBytes]byte
}

func (h *Host) markPath(id uint32) string { return h.stateDir(id) + ".applied" }

// openMark fails unless the replica still holds all that it once applied.
func (h *Host) openMark(id uint32, holds uint64) (*mark, error) {
	file, err := h.config.FS.OpenReadWrite(h.markPath(id), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	m := &mark{file: file}
	if _, err := file.ReadAt(m.text[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Join(err, file.Close())
	}
	// A power cut may leave anything in a file that was not synced.
	valid := binary.BigEndian.Uint32(m.text[8:]) == crc32.Checksum(m.text[:8], castagnoli)
	if applied := binary.BigEndian.Uint64(m.text[:]); valid && applied > holds {
		return nil, errors.Join(fmt.Errorf("files in %s are damaged or missing: entry %d was acknowledged, but the log ends at %d. "+
			"Restore a backup, or replace this node; a lone server starts without those entries once %s is deleted",
			h.config.Dir, applied, holds, h.markPath(id)), file.Close())
	}
	return m, nil
}

func (m *mark) set(applied uint64) error {
	binary.BigEndian.PutUint64(m.text[:], applied)
	binary.BigEndian.PutUint32(m.text[8:], crc32.Checksum(m.text[:8], castagnoli))
	_, err := m.file.WriteAt(m.text[:], 0)
	return err
}
