package service

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser/fastscan"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/grainmill/grainmill/internal/limit"
)

// maxDescriptors bounds each file that is read, and what they compile to.
const maxDescriptors = 4 << 20

// Compile makes one self-contained FileDescriptorSet of .proto files, descriptor sets, and the .proto files of
// directories, all relative to dir. An import is looked for in those directories, in dir, and then beside each
// file. It also returns the files that it read, even with an error.
func Compile(dir string, paths []string) (descriptors []byte, read []string, _ error) {
	c := &compilation{ready: map[string]*descriptorpb.FileDescriptorProto{}, imports: map[string][]string{}}
	var files []string
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		found, err := c.list(path)
		if err != nil {
			return nil, c.opened(), err
		}
		files = append(files, found...)
	}
	c.roots = append(c.roots, dir)
	for _, file := range files {
		c.roots = append(c.roots, filepath.Dir(file))
	}
	for _, file := range files {
		c.names = append(c.names, c.nameOf(file, files))
	}
	slices.Sort(c.names)
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(c.resolve))}
	compiled, err := compiler.Compile(context.Background(), slices.Compact(c.names)...)
	if err != nil {
		return nil, c.opened(), err
	}
	set := new(descriptorpb.FileDescriptorSet)
	for _, file := range compiled {
		addFile(set, file)
	}
	if descriptors, err = (proto.MarshalOptions{Deterministic: true}).Marshal(set); err != nil {
		return nil, c.opened(), err
	}
	return descriptors, c.opened(), limit.Check("the set of descriptors", len(descriptors), maxDescriptors)
}

type compilation struct {
	roots, names []string
	ready        map[string]*descriptorpb.FileDescriptorProto // from descriptor sets
	imports      map[string][]string                          // by path

	mu   sync.Mutex // the compiler opens files from several goroutines
	read []string
}

// list returns the .proto files that a path stands for, and takes in a descriptor set.
func (c *compilation) list(path string) (files []string, _ error) {
	if entries, err := os.ReadDir(path); err == nil {
		c.roots = append(c.roots, path)
		for _, entry := range entries {
			if name := entry.Name(); filepath.Ext(name) == ".proto" && name[0] != '.' {
				files = append(files, filepath.Join(path, name))
			}
		}
		return files, nil
	}
	file, err := c.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if filepath.Ext(path) == ".proto" {
		return []string{path}, nil
	}
	content, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(content, &set); err != nil || len(set.File) == 0 {
		return nil, fmt.Errorf("%s is not a descriptor set; make one with protoc --include_imports -o FILE, or name a file that ends in .proto", path)
	}
	for _, f := range set.File {
		c.ready[f.GetName()], c.names = f, append(c.names, f.GetName())
	}
	return nil, nil
}

func (c *compilation) open(path string) (*os.File, error) {
	c.mu.Lock()
	c.read = append(c.read, path)
	c.mu.Unlock()
	info, err := os.Stat(path)
	if err == nil {
		err = limit.Check(path, int(info.Size()), maxDescriptors)
	}
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

func (c *compilation) opened() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.read)
}

// nameOf returns the name by which another listed file imports a file, as under two names it would define
// everything twice. If none does, it is the file's path from the first root that holds it.
func (c *compilation) nameOf(file string, listed []string) string {
	var names []string
	for _, root := range c.roots { // its own directory is one
		if name, err := filepath.Rel(root, file); err == nil && filepath.IsLocal(name) {
			names = append(names, filepath.ToSlash(name))
		}
	}
	for _, other := range listed {
		for _, name := range c.importsOf(other) {
			if slices.Contains(names, name) {
				return name
			}
		}
	}
	return names[0]
}

func (c *compilation) importsOf(path string) []string {
	if _, known := c.imports[path]; !known {
		c.imports[path] = nil
		if text, err := c.openText(path); err == nil {
			defer text.Close()
			found, _ := fastscan.Scan(path, text) // the compiler reports what is wrong with it
			for _, imported := range found.Imports {
				c.imports[path] = append(c.imports[path], imported.Path)
			}
		}
	}
	return c.imports[path]
}

func (c *compilation) openText(path string) (io.ReadCloser, error) {
	file, err := c.open(path)
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(file, unicode.BOMOverride(transform.Nop)), file}, err
}

func (c *compilation) resolve(name string) (protocompile.SearchResult, error) {
	if file := c.ready[name]; file != nil {
		return protocompile.SearchResult{Proto: file}, nil
	}
	return (&protocompile.SourceResolver{ImportPaths: c.roots, Accessor: c.openText}).FindFileByPath(name)
}

// addFile adds a file after those that it imports.
func addFile(set *descriptorpb.FileDescriptorSet, file protoreflect.FileDescriptor) {
	if slices.ContainsFunc(set.File, func(f *descriptorpb.FileDescriptorProto) bool { return f.GetName() == file.Path() }) {
		return
	}
	for i := range file.Imports().Len() {
		addFile(set, file.Imports().Get(i).FileDescriptor)
	}
	described := protodesc.ToFileDescriptorProto(file)
	described.SourceCodeInfo = nil
	set.File = append(set.File, described)
}

// Load undoes the encoding of Compile.
func Load(descriptors []byte) (*protoregistry.Files, error) {
	if err := limit.Check("the set of descriptors", len(descriptors), maxDescriptors); err != nil {
		return nil, err
	}
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(descriptors, &set); err != nil {
		return nil, fmt.Errorf("read descriptors: %w", err)
	}
	return protodesc.NewFiles(&set)
}
