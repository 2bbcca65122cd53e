package test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/server"
)

func TestDataDirectoryIsLockedAndHasAFormat(t *testing.T) {
	alone(t)
	t.Parallel()
	b := start(t, oneTable(""), handler.Actions{"on": note})
	b.invoke("t", "k", "on", client.Text("kept"))
	refused := func(parts ...string) {
		t.Helper()
		second, err := server.Start(b.config)
		if err == nil {
			t.Fatal("the server started", second.Close())
		}
		wantText(t, err.Error(), append(parts, b.config.Data)...)
	}
	refused("in use by another server")
	b.close()

	path := filepath.Join(b.config.Data, "FORMAT")
	format, err := os.ReadFile(path)
	check(t, err)
	for text, want := range map[string]string{"grainmill data format 999\n": "has format 999", "": "does not name a Grainmill data format"} {
		check(t, os.WriteFile(path, []byte(text), 0o600))
		refused(want)
	}
	check(t, os.WriteFile(path, format, 0o600))
	b.open()
	equal(t, "the log", b.log("t", "k"), "kept")
}
