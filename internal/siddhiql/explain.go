package siddhiql

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

const curlyQuote = "this is a typographic quote; write a plain ' or \""

// strayMarks are what the lexer leaves when something longer does not match.
var strayMarks = map[string]string{
	"'": "this string is not closed on its line", `"`: "this string is not closed on its line",
	"`": "this name is not closed on its line", "/*": "this comment is not closed",
	"‘": curlyQuote, "’": curlyQuote, "“": curlyQuote, "”": curlyQuote,
}

const oneStream = " are not supported: a query reads one stream"

// A refusal names a part of SiddhiQL that Grainmill lacks, by words that only that part uses.
type refusal struct {
	words   []string // "*" is any word
	message string
}

func refuse(message string, phrases ...string) (all []refusal) {
	for _, phrase := range phrases {
		all = append(all, refusal{strings.Fields(phrase), message})
	}
	return all
}

var refusals = slices.Concat(
	refuse("joins"+oneStream, "join", "unidirectional"),
	refuse("patterns and sequences"+oneStream, "->", "from every", "from not", "from * =", "from * ,"),
	refuse("tables are not supported: keep such state in grains, with a Go action",
		"define table", "create table", "in *", "update or insert", "update * set", "update * on", "update * for", "delete * on", "delete * for"),
	refuse("named windows are not supported: write the window in the query, after #window.", "define window", "create window"),
	refuse("triggers are not supported: use a cron window, or a timer in a Go action", "define trigger", "create trigger"),
	refuse("script functions are not supported: use a Go action", "define function", "create function"),
	refuse("incremental aggregations are not supported: use a timeBatch window", "define aggregation", "create aggregation"),
	refuse("order by is not supported: a sort window keeps the first N events", "order by"),
	refuse("limit and offset are not supported: a sort window keeps the first N events", "limit 0", "offset 0"),
	refuse("output rate limiting is not supported: use a batch window", "output every", "output * every"),
)

// explain turns the parser's error into one for people.
func explain(cause participle.Error, words []lexer.Token) error {
	pos := at(cause.Position())
	here := slices.IndexFunc(words, func(w lexer.Token) bool { return w.Pos.Offset >= pos.Offset })
	if here < 0 {
		here = len(words) - 1
	}
	first, last := here, here
	for first > 0 && words[first-1].Value != ";" {
		first--
	}
	for last < len(words)-1 && words[last].Value != ";" {
		last++
	}
	for i := max(first, here-3); i < last; i++ {
		for _, r := range refusals {
			if r.matches(words[i:last]) && i+len(r.words) >= here {
				return at(words[i].Pos).Errorf("%s", r.message)
			}
		}
	}
	found := strconv.Quote(words[here].Value)
	switch {
	case words[here].EOF():
		found = "end of the text"
	case strings.EqualFold(words[first].Value, "partition") && !slices.ContainsFunc(words[first:here], isBegin):
		return pos.Errorf("unexpected %s; write partition with (field of stream) begin ... end. Range partitions are not supported", found)
	case words[here].Value == "=":
		return pos.Errorf(`unexpected "="; write == to compare`)
	case strings.EqualFold(words[here].Value, "null"):
		return pos.Errorf(`unexpected "null"; write "is null" to test for it`)
	case here > 0 && wantsOperand(words[here-1]) && expectation(cause.Message()) == "":
		return pos.Errorf("unexpected %s; expected an expression", found)
	}
	return pos.Errorf("unexpected %s%s", found, expectation(cause.Message()))
}

func wantsOperand(w lexer.Token) bool {
	word := strings.ToLower(w.Value)
	return levels[word] > 0 || slices.Contains([]string{",", "(", "[", "select", "having"}, word)
}

func isBegin(w lexer.Token) bool { return strings.EqualFold(w.Value, "begin") }

func (r refusal) matches(words []lexer.Token) bool {
	if len(words) < len(r.words) {
		return false
	}
	for i, want := range r.words {
		if want != "*" && !strings.EqualFold(want, words[i].Value) && (want != "0" || words[i].Type != symbols["Number"]) {
			return false
		}
	}
	return true
}

var expected = regexp.MustCompile(`\(expected \(*("[^"]+"|<\w+>|\w+)`)

// expectation keeps the first item of the grammar that the parser quotes.
func expectation(message string) string {
	m := expected.FindStringSubmatch(message)
	if m == nil {
		return ""
	}
	switch item := m[1]; item {
	case "NameNode", "StreamNode", "ReferenceNode", "<name>":
		return "; expected a name"
	case "FieldNode":
		return "; expected a field's name and type"
	case "QueryNode", "InnerQueryNode":
		return `; expected "from"`
	case "OrNode", "AndNode", "NotNode", "OperandNode", "ProductNode", "TermNode", "ColumnNode", `"*"`:
		return "; expected an expression"
	case "<string>", "ArgumentNode":
		return "; expected a value in quotes"
	default:
		if item[0] == '"' {
			return "; expected " + item
		}
	}
	return ""
}
