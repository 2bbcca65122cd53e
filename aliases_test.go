package grainmill_test

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var public = []string{"client", "handler", "handler/handlertest", "handler/window", "server"}

// plumbing is the members of aliased types that are for the server alone.
var plumbing = []string{"Hi", "Lo", "Child", "Canonical", "Parse", "FromField", "Check", "Type", "Program"}

// A public type that is an alias shows nothing of itself in go doc. So its comment must name its fields and
// methods, and their types must have public names too.
func TestAliasesAreDocumentedAndUsable(t *testing.T) {
	load := importer.ForCompiler(token.NewFileSet(), "gc", exportData(t))
	var all []*types.TypeName
	for _, dir := range public {
		p, err := load.Import(module + dir)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range p.Scope().Names() {
			if typ, ok := p.Scope().Lookup(name).(*types.TypeName); ok && typ.Exported() {
				all = append(all, typ)
			}
		}
	}
	comments := typeComments(t)
	for _, typ := range all {
		name := typ.Pkg().Name() + "." + typ.Name()
		for _, member := range membersOf(typ.Type()) {
			if slices.Contains(plumbing, member.Name()) {
				continue
			}
			if typ.IsAlias() && !comments.mention(typ, member.Name(), all) {
				t.Errorf("the comment of %s does not name %s", name, member.Name())
			}
			for _, used := range regexp.MustCompile(module+`internal/[\w/]+\.\w+`).FindAllString(member.Type().String(), -1) {
				if !slices.ContainsFunc(all, func(other *types.TypeName) bool { return types.Unalias(other.Type()).String() == used }) {
					t.Errorf("%s.%s uses %s, which has no public name", name, member.Name(), used)
				}
			}
		}
	}
}

func exportData(t *testing.T) importer.Lookup {
	args := []string{"list", "-export", "-f", "{{.Export}}"}
	return func(path string) (io.ReadCloser, error) {
		file, err := exec.CommandContext(t.Context(), "go", append(args, path)...).Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(file)))
	}
}

// membersOf leaves out the methods that serve the standard library's interfaces.
func membersOf(typ types.Type) (members []types.Object) {
	if s, ok := typ.Underlying().(*types.Struct); ok {
		for field := range s.Fields() {
			members = append(members, field)
		}
	}
	if !types.IsInterface(typ) {
		typ = types.NewPointer(typ)
	}
	for method := range types.NewMethodSet(typ).Methods() {
		if !regexp.MustCompile(`^(Error|String|Unwrap)$|arshal`).MatchString(method.Obj().Name()) && len(method.Index()) == 1 {
			members = append(members, method.Obj())
		}
	}
	return slices.DeleteFunc(members, func(m types.Object) bool { return !m.Exported() })
}

// comments holds the comment of each type, by "package.Type".
type comments map[string]string

// mention looks in the comments of all the public names of a type.
func (c comments) mention(typ *types.TypeName, word string, all []*types.TypeName) bool {
	return slices.ContainsFunc(all, func(other *types.TypeName) bool {
		return types.Identical(other.Type(), typ.Type()) && regexp.MustCompile(`\b`+word+`\b`).MatchString(c[other.Pkg().Name()+"."+other.Name()])
	})
}

func typeComments(t *testing.T) comments {
	all := comments{}
	for _, dir := range public {
		names, _ := filepath.Glob(dir + "/*.go") // the pattern is well formed
		for _, name := range names {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			for _, decl := range file.Decls {
				if d, ok := decl.(*ast.GenDecl); ok && d.Tok == token.TYPE {
					all[file.Name.Name+"."+d.Specs[0].(*ast.TypeSpec).Name.Name] = d.Doc.Text()
				}
			}
		}
	}
	return all
}
