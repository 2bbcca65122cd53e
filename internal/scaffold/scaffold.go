// Package scaffold makes new apps. The module is not published, so each app gets a copy of the SDK's source
// from the binary, and a go.mod that points at it.
package scaffold

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/siddhiapp"
)

//go:embed template
var templates embed.FS

// layout gives the template of each file of a new app.
var layout = map[string]string{
	"app.yaml": "app.yaml", "plugin/main.go": "main.go.txt", "plugin/main_test.go": "main_test.go.txt", ".gitignore": "gitignore",
}

// Init writes a new app in dir, and returns its name. It overwrites nothing.
func Init(dir string) (name string, _ error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	name = cmp.Or(strings.Trim(siddhiapp.ValidName(filepath.Base(abs)), "_-"), "app")
	quoted, err := yaml.Marshal(name)
	if err != nil {
		return "", err
	}
	app := files{"go.mod": fmt.Appendf(nil, "module example.com/%s\n", name)}
	for file, template := range layout {
		if app[file], err = templates.ReadFile("template/" + template); err != nil {
			return "", err
		}
	}
	app["app.yaml"] = bytes.Replace(app["app.yaml"], []byte("NAME\n"), quoted, 1)
	if _, err := appfile.Parse("app.yaml", app["app.yaml"]); err != nil {
		return "", fmt.Errorf("the directory's name does not suit an app: %w", err)
	}
	for _, file := range []string{"app.yaml", "go.mod", "plugin", SDKDir} {
		if path := filepath.Join(dir, file); exists(path) {
			return "", fmt.Errorf("%s already exists; name a new directory, or use `grainmill sdk` to give a module the SDK", path)
		}
	}
	if exists(filepath.Join(dir, ".gitignore")) {
		// The data directory holds the admin token, so it must be ignored here too.
		theirs, err := os.ReadFile(filepath.Join(dir, ".gitignore"))
		if err != nil {
			return "", err
		}
		app[".gitignore"] = fmt.Appendf(theirs, "\n%s", app[".gitignore"])
	}
	if err := app.write(dir); err != nil {
		return "", err
	}
	return name, InstallSDK(dir)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// files holds contents by their relative paths.
type files map[string][]byte

func (f files) write(dir string) error {
	for name, text := range f {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, text, 0o666)); err != nil {
			return err
		}
	}
	return nil
}
