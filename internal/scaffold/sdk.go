package scaffold

import (
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/grainmill/grainmill"
)

const module = "github.com/grainmill/grainmill"

// SDKDir is the directory of an app's module that holds its copy of the SDK.
const SDKDir = "grainmill-sdk"

// public is the packages that an app can import.
var public = []string{"client", "handler", "handler/handlertest", "handler/window"}

// notice also marks a directory as ours to replace.
const (
	noticeFile = "README"
	notice     = "This copy of the Grainmill SDK was written by `grainmill sdk`, which replaces all of it. Do not edit it.\n"
)

// InstallSDK gives the Go module in dir this binary's SDK, in place of any that it has.
func InstallSDK(dir string) error {
	moduleFiles, err := requireSDK(dir)
	if err != nil {
		return err
	}
	sdk, err := sdkFiles()
	if err != nil {
		return err
	}
	target := filepath.Join(dir, SDKDir)
	if text, _ := os.ReadFile(filepath.Join(target, noticeFile)); exists(target) && !strings.Contains(string(text), "`grainmill sdk`") {
		return fmt.Errorf("%s was not written by grainmill; move it out of the way", target)
	}
	// The old copy stays until the new one is whole.
	staging, err := os.MkdirTemp(dir, "."+SDKDir+"-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := sdk.write(filepath.Join(staging, "new")); err != nil {
		return err
	}
	if err := os.Rename(target, filepath.Join(staging, "old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(filepath.Join(staging, "new"), target); err != nil {
		return err
	}
	return moduleFiles.write(dir)
}

// sdkFiles returns the public packages and those that they import, without their tests.
func sdkFiles() (files, error) {
	sdk := files{noticeFile: []byte(notice), "LICENSE": own("LICENSE"), "go.mod": sdkModule()}
	packages := slices.Clone(public)
	for i := 0; i < len(packages); i++ {
		entries, err := grainmill.Source.ReadDir(packages[i])
		if err != nil {
			return nil, fmt.Errorf("read SDK: %w", err)
		}
		for _, entry := range entries {
			name := path.Join(packages[i], entry.Name())
			if entry.IsDir() || strings.HasSuffix(name, "_test.go") {
				continue
			}
			if sdk[name] = own(name); path.Ext(name) != ".go" {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, sdk[name], parser.ImportsOnly)
			if err != nil {
				return nil, fmt.Errorf("read SDK: %w", err)
			}
			for _, spec := range file.Imports {
				if p, ok := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module+"/"); ok && !slices.Contains(packages, p) {
					packages = append(packages, p)
				}
			}
		}
	}
	return sdk, nil
}

// own returns a file that is known to be in the binary.
func own(name string) []byte {
	text, err := grainmill.Source.ReadFile(name)
	if err != nil {
		panic(err)
	}
	return text
}
