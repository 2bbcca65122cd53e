package test

import (
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/testbed/demo"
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

func TestAStartDeletesTheUploadOfAKilledServer(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, "serve")
	body, sending := io.Pipe()
	defer sending.Close()
	form := multipart.NewWriter(sending)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+s.HTTPAddr+"/v1/apps", body)
	check(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + s.Token()}, "Content-Type": {form.FormDataContentType()}}
	go func() {
		if response, err := http.DefaultClient.Do(request); err == nil {
			response.Body.Close()
		}
	}()
	check(t, form.WriteField("app", demo.YAML))
	check(t, form.WriteField("plugin", strings.Repeat("x", 1<<16)))
	uploaded := func() bool {
		files, err := filepath.Glob(filepath.Join(s.Data, "deploy-*", "*"))
		check(t, err)
		return len(files) > 0
	}
	testbed.Eventually(t, "the start of the binary", uploaded)
	s.Kill()
	s.Restart()
	equal(t, "whether it is still there", uploaded(), false)
}
