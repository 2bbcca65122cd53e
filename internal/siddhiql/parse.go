package siddhiql

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/grainmill/grainmill/internal/limit"
)

var reserved = wordSet("from select group having insert into as and or not is null true false")

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var tokens = lexer.MustSimple([]lexer.SimpleRule{
	{Name: "space", Pattern: `[\s\p{Z}\x{FEFF}]+|--[^\r\n]*|/\*(?s:.*?)\*/`},
	{Name: "String", Pattern: `"""(?s:.*?)""""*|"[^"\r\n]*"|'[^'\r\n]*'`},
	{Name: "Number", Pattern: `(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?:[lLfFdD]\b)?`},
	{Name: "Name", Pattern: "[\\pL_][\\pL\\pN_]*|`[^`\\r\\n]+`"},
	{Name: "Mark", Pattern: `->|[=!<>]=|/\*|(?s:.)`},
	{Name: "Keyword", Pattern: `\z.`}, // never matches: scan marks them
})

var symbols = tokens.Symbols()

// The parsers are built on first use, since most processes never need them.
var (
	fileParser  = build[fileNode]()
	queryParser = build[loneQueryNode]()
	exprParser  = build[orNode]()
)

func build[Node any]() func() *participle.Parser[Node] {
	return sync.OnceValue(func() *participle.Parser[Node] {
		// With no lookahead the parser never backs up, so an error is at the word that caused it.
		return participle.MustBuild[Node](participle.Lexer(tokens), participle.CaseInsensitive("Name", "Keyword"), participle.UseLookahead(0))
	})
}

// ParseFile parses a .siddhi file. Like the other parsers, it returns an *Error for a mistake in the text.
func ParseFile(text string) (*File, error) { return parse(text, fileParser(), (*builder).file) }

// ParseQuery parses one query.
func ParseQuery(text string) (*Query, error) {
	return parse(text, queryParser(), func(b *builder, n *loneQueryNode) *Query { return b.query(n.Query.Query, n.Query.Annotations) })
}

// ParseExpr parses one expression.
func ParseExpr(text string) (Expr, error) { return parse(text, exprParser(), (*builder).or) }

func parse[Node, Tree any](text string, parser *participle.Parser[Node], convert func(*builder, *Node) Tree) (tree Tree, err error) {
	words, err := scan(text)
	if err != nil {
		return tree, err
	}
	source := replay(words)
	peeker, err := lexer.Upgrade(&source)
	if err != nil {
		return tree, err
	}
	node, err := parser.ParseFromLexer(peeker)
	if cause, ok := errors.AsType[participle.Error](err); ok {
		return tree, explain(cause, words)
	} else if err != nil {
		return tree, err
	}
	var b builder
	if built := convert(&b, node); b.err == nil {
		return built, nil
	}
	return tree, b.err
}

// scan splits text into words, the last of which is the end of the text, and applies the limits.
func scan(text string) ([]lexer.Token, error) {
	start := Pos{Line: 1, Column: 1}
	if err := limit.Check("the text", len(text), limit.Query); err != nil {
		return nil, start.Errorf("%v", err)
	}
	if !utf8.ValidString(text) {
		return nil, start.Errorf("the text is not UTF-8")
	}
	source, err := tokens.LexString("", text)
	if err != nil {
		return nil, fmt.Errorf("scan: %w", err)
	}
	var words []lexer.Token
	depth, operators := 0, 0
	for {
		word, err := source.Next()
		if err != nil {
			return nil, fmt.Errorf("scan: %w", err)
		}
		lower := strings.ToLower(word.Value)
		if reserved[lower] {
			word.Type = symbols["Keyword"]
		}
		switch {
		case lower == "(":
			depth++
		case lower == ")":
			depth--
		case lower == ";":
			operators = 0
		case levels[lower] > 0:
			operators++
		case strayMarks[lower] != "":
			return nil, at(word.Pos).Errorf("%s", strayMarks[lower])
		}
		if depth > limit.QueryDepth || operators > limit.QueryOperators {
			return nil, at(word.Pos).Errorf("a statement may have at most %d operators, and %d levels of parentheses", limit.QueryOperators, limit.QueryDepth)
		}
		if words = append(words, word); word.EOF() {
			return words, nil
		}
	}
}

// replay hands scanned words to the parser.
type replay []lexer.Token

func (r *replay) Next() (lexer.Token, error) {
	word := (*r)[0]
	if !word.EOF() {
		*r = (*r)[1:]
	}
	return word, nil
}

func at(p lexer.Position) Pos { return Pos{Offset: p.Offset, Line: p.Line, Column: p.Column} }
