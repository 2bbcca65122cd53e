package ingest_test

import (
	"errors"
	"testing"

	"github.com/grainmill/grainmill/internal/ingest"
)

func TestStoppedSaysWhatIsStored(t *testing.T) {
	for stopped, want := range map[ingest.Stopped]string{
		{}:                       "nothing was stored",
		{Stored: 1, LastLine: 2}: "the first record (through line 2) is stored, and no later one is",
		{Stored: 2, LastLine: 2}: "the first 2 records (through line 2) are stored, and no later one is",
		{Unknown: 1}:             "1 record at the start may be stored, and no later one is",
		{Unknown: 2}:             "2 records at the start may be stored, and no later one is",
		{Stored: 1, Unknown: 1}:  "the first record is stored, 1 more may be, and no later one is",
	} {
		stopped.Err = errors.New("cause")
		if got := stopped.Error(); got != "cause\n"+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
