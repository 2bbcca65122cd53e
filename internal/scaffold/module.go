package scaffold

import (
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	gomodule "golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

// notForSDK is the requirements that only the server, the command and tests have. The go command cannot be asked,
// and the binary's own list of modules lacks those that the SDK needs with cgo.
var notForSDK = []string{
	"github.com/anishathalye/porcupine",
	"github.com/chromedp/cdproto",
	"github.com/chromedp/chromedp",
	"github.com/creack/pty",
	"github.com/go-json-experiment/json",
	"github.com/google/jsonschema-go",
	"github.com/inconshreveable/mousetrap",
	"github.com/mitchellh/colorstring",
	"github.com/rivo/uniseg",
	"github.com/schollz/progressbar/v3",
	"github.com/spf13/cobra",
	"github.com/spf13/pflag",
	"golang.org/x/mod",
	"golang.org/x/term",
	"pgregory.net/rapid",
}

func ownModule() *modfile.File {
	f, err := modfile.Parse("go.mod", own("go.mod"), nil)
	if err != nil {
		panic(err)
	}
	return f
}

// sdkModule returns the SDK's go.mod. Its requirements go in the app's instead, where they are no minimum:
// here they would keep a plugin from using an older version of any of the server's dependencies.
func sdkModule() []byte {
	return fmt.Appendf(nil, "module %s\n\ngo %s\n", module, ownModule().Go.Version)
}

// requireSDK returns the go.mod and go.sum of dir as they must be to build with the SDK. The go command is
// not used, as that would need the network, and could ask it for this module.
func requireSDK(dir string) (files, error) {
	name := filepath.Join(dir, "go.mod")
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, fmt.Errorf("%w; name the directory of a Go module, or make a new app with `grainmill init`", err)
	}
	theirs, err := modfile.Parse(name, text, nil)
	if err != nil {
		return nil, err
	}
	if theirs.Module != nil && theirs.Module.Mod.Path == module {
		return nil, errors.New("this is Grainmill's own module, which needs no copy of the SDK")
	}
	ours := ownModule()
	if theirs.Go == nil || version.Compare("go"+theirs.Go.Version, "go"+ours.Go.Version) < 0 {
		err = theirs.AddGoStmt(ours.Go.Version)
	}
	theirs.SetRequireSeparateIndirect(raise(theirs.Require, ours.Require))
	if err := errors.Join(err, theirs.AddReplace(module, "", "./"+SDKDir, "")); err != nil {
		return nil, err
	}
	theirs.Cleanup()

	sums, err := os.ReadFile(filepath.Join(dir, "go.sum"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return files{"go.mod": modfile.Format(theirs.Syntax), "go.sum": mergeSums(sums, own("go.sum"))}, nil
}

// raise returns an app's requirements with those of the SDK. No version is lowered, and that of a module
// that the app itself imports is left alone.
func raise(app, sdk []*modfile.Require) (all []*modfile.Require) {
	add := func(m gomodule.Version, indirect bool) {
		if i := slices.IndexFunc(all, func(r *modfile.Require) bool { return r.Mod.Path == m.Path }); i < 0 {
			all = append(all, &modfile.Require{Mod: m, Indirect: indirect})
		} else if all[i].Indirect && semver.Compare(m.Version, all[i].Mod.Version) > 0 {
			all[i].Mod = m
		}
	}
	add(gomodule.Version{Path: module, Version: "v0.0.0"}, false)
	for _, r := range app {
		add(r.Mod, r.Indirect)
	}
	for _, r := range sdk {
		if !slices.Contains(notForSDK, r.Mod.Path) {
			add(r.Mod, true)
		}
	}
	return all
}

func mergeSums(a, b []byte) []byte {
	lines := strings.FieldsFunc(string(a)+"\n"+string(b), func(r rune) bool { return r == '\n' || r == '\r' })
	slices.Sort(lines)
	return []byte(strings.Join(slices.Compact(lines), "\n") + "\n")
}
