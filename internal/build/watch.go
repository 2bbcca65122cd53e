package build

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/appfile"
)

const pollEvery = 200 * time.Millisecond

// Inputs is the state, at one moment, of the files that an app is built from. Take it before the build, so
// that a change during the build is not missed.
type Inputs struct {
	files    []string
	packages []string // directories, whose Go files may come and go
	stamps   map[string]stamp
}

type stamp struct{ size, modified int64 }

// listInputs makes go list print each package that is not a module's fixed version, and its other files.
const listInputs = `{{if and (not .Standard) (or (not .Module) .Module.Main (and .Module.Replace (not .Module.Replace.Version)))}}` +
	`package {{.Dir}}{{"\n"}}{{with .Module}}file {{.GoMod}}{{"\n"}}{{end}}` +
	`{{range .EmbedFiles}}file {{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`

// InputsOf finds as many of an app's inputs as its mistakes allow.
func InputsOf(ctx context.Context, path string) *Inputs {
	in := &Inputs{files: []string{path, filepath.Join(path, "app.yaml")}}
	if file, source, err := appfile.Read(path); err == nil {
		in.files = append(in.files, appfile.ProtoInputs(file, source)...)
		if a, err := appfile.Parse(file, source); err == nil {
			for _, plugin := range a.Plugins {
				in.addPlugin(ctx, pluginPath(file, plugin))
			}
		}
	}
	in.stamps = in.look()
	return in
}

func (in *Inputs) addPlugin(ctx context.Context, path string) {
	in.files, in.packages = append(in.files, path), append(in.packages, path)
	dir, pattern, _ := goPackage(path)
	if dir == "" {
		return
	}
	out, err := goCommand(ctx, dir, "list", "-e", "-deps", "-f", listInputs, pattern)
	if err != nil { // go.mod is missing or broken
		for range 2 {
			in.files, dir = append(in.files, filepath.Join(dir, "go.mod")), filepath.Join(dir, "..")
		}
	}
	for line := range strings.Lines(string(out)) {
		switch kind, path, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case path == "":
		case kind == "package":
			in.packages = append(in.packages, path)
		default:
			in.files = append(in.files, path)
		}
	}
}

func (in *Inputs) look() map[string]stamp {
	stamps := map[string]stamp{}
	add := func(path string) {
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			stamps[path] = stamp{info.Size(), info.ModTime().UnixNano()}
		}
	}
	for _, path := range in.files {
		add(path)
	}
	for _, dir := range in.packages {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if name := entry.Name(); strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && name[0] != '.' {
				add(filepath.Join(dir, name))
			}
		}
	}
	return stamps
}

// Changed waits until the files have changed and come to rest. It returns false if ctx ends first.
func (in *Inputs) Changed(ctx context.Context) bool {
	for last := in.stamps; ; {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pollEvery):
		}
		now := in.look()
		if maps.Equal(now, last) && !maps.Equal(now, in.stamps) {
			return true
		}
		last = now
	}
}
