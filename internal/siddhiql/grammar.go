package siddhiql

import "github.com/alecthomas/participle/v2/lexer"

// The concrete syntax, from which participle builds the parser. Only the words in reserved are kept
// from being names, so a field may be called min, events or stream.

type fileNode struct {
	Statements []*statementNode `parser:"';'* ( @@ ';'* )*"`
}

type statementNode struct {
	Annotations []*annotationNode `parser:"( @@*"`
	Define      *defineNode       `parser:"  ( @@"`
	Create      *createNode       `parser:"  | @@"`
	Partition   *partitionNode    `parser:"  | @@"`
	Query       *queryNode        `parser:"  | @@ )? )!"`
}

type annotationNode struct {
	Pos  lexer.Position
	Name string          `parser:"'@' @Name ( @':' @Name )?"`
	Args []*argumentNode `parser:"( '(' ( @@ ( ',' @@ )* )? ')' )?"`
}

type argumentNode struct {
	Pos    lexer.Position
	Nested *annotationNode `parser:"  @@"`
	Key    string          `parser:"| ( @(Name | Keyword) ( @('.' | '-' | ':') @(Name | Keyword) )* '=' )?"`
	Value  string          `parser:"  ( @String | @'-'? @Number | @'true' | @'false' )"`
}

type defineNode struct {
	Name   nameNode     `parser:"'define' 'stream' @@"`
	Fields []*fieldNode `parser:"'(' @@ ( ',' @@ )* ')'"`
}

type createNode struct {
	Pos     lexer.Position
	Kind    string          `parser:"'create' @('stream' | 'source' | 'sink')"`
	Name    nameNode        `parser:"@@"`
	Options []*argumentNode `parser:"( 'with' '(' @@ ( ',' @@ )* ')' )?"`
	Fields  []*fieldNode    `parser:"'(' @@ ( ',' @@ )* ')'"`
}

type fieldNode struct {
	Name nameNode `parser:"@@"`
	Type nameNode `parser:"@@"`
}

type partitionNode struct {
	Pos     lexer.Position
	Keys    []*partitionKeyNode `parser:"'partition' 'with' '(' @@ ( ',' @@ )* ')' 'begin'"`
	Queries []*innerQueryNode   `parser:"( @@ ';'* )+ 'end'"`
}

type partitionKeyNode struct {
	Field  nameNode `parser:"@@ 'of'"`
	Stream nameNode `parser:"@@"`
}

type innerQueryNode struct {
	Annotations []*annotationNode `parser:"@@*"`
	Query       *queryNode        `parser:"@@"`
}

type loneQueryNode struct {
	Query *innerQueryNode `parser:"@@ ';'*"`
}

type nameNode struct {
	Token lexer.Token `parser:"@Name"`
}

type streamNode struct {
	Pos   lexer.Position
	Inner bool     `parser:"@'#'?"`
	Name  nameNode `parser:"@@"`
}

type queryNode struct {
	Pos      lexer.Position
	From     streamNode       `parser:"'from' @@"`
	Handlers []*handlerNode   `parser:"@@*"`
	Alias    *nameNode        `parser:"( 'as' @@ )?"`
	Select   []*columnNode    `parser:"( 'select' ( '*' | @@ ( ',' @@ )* ) )?"`
	GroupBy  []*referenceNode `parser:"( 'group' 'by' @@ ( ',' @@ )* )?"`
	Having   *orNode          `parser:"( 'having' @@ )?"`
	Emit     string           `parser:"'insert' @('current' | 'expired' | 'all')? 'events'?"`
	Into     streamNode       `parser:"'into' @@"`
}

type handlerNode struct {
	Filter *orNode        `parser:"  '[' @@ ']'"`
	Hashed *orNode        `parser:"| '#' ( '[' @@ ']'"`
	Window bool           `parser:"| ( @'window' '.' )?"`
	Call   *referenceNode `parser:"  @@ )"`
}

type columnNode struct {
	Expr *orNode   `parser:"@@"`
	Name *nameNode `parser:"( 'as' @@ )?"`
}

type orNode struct {
	First *andNode `parser:"@@"`
	Rest  []*struct {
		Pos   lexer.Position
		Right *andNode `parser:"'or' @@"`
	} `parser:"@@*"`
}

type andNode struct {
	First *notNode `parser:"@@"`
	Rest  []*struct {
		Pos   lexer.Position
		Right *notNode `parser:"'and' @@"`
	} `parser:"@@*"`
}

type notNode struct {
	Pos   lexer.Position
	Not   *notNode     `parser:"  'not' @@"`
	First *operandNode `parser:"| @@"`
	Rest  []*struct {
		Pos   lexer.Position
		Op    string       `parser:"@('==' | '!=' | '<=' | '>=' | '<' | '>')"`
		Right *operandNode `parser:"@@"`
	} `parser:"@@*"`
}

type operandNode struct {
	First *productNode `parser:"@@"`
	Rest  []*struct {
		Pos   lexer.Position
		Op    string       `parser:"@('+' | '-')"`
		Right *productNode `parser:"@@"`
	} `parser:"@@*"`
	Null *struct {
		Pos lexer.Position
		Not bool `parser:"'is' @'not'? 'null'"`
	} `parser:"@@?"`
}

type productNode struct {
	First *termNode `parser:"@@"`
	Rest  []*struct {
		Pos   lexer.Position
		Op    string    `parser:"@('*' | '/' | '%')"`
		Right *termNode `parser:"@@"`
	} `parser:"@@*"`
}

type termNode struct {
	Pos       lexer.Position
	Minus     *termNode      `parser:"  '-' @@"`
	Group     *orNode        `parser:"| '(' @@ ')'"`
	Amounts   []*amountNode  `parser:"| @@+"`
	Text      *string        `parser:"| @String"`
	Bool      string         `parser:"| @('true' | 'false')"`
	Reference *referenceNode `parser:"| @@"`
}

// amountNode is a number, or one part of a time constant.
type amountNode struct {
	Pos    lexer.Position
	Number string `parser:"@Number"`
	Unit   string `parser:"@Name?"`
}

// referenceNode is a field or a call.
type referenceNode struct {
	First     nameNode  `parser:"@@"`
	Separator string    `parser:"( @('.' | ':')"`
	Second    *nameNode `parser:"  @@ )?"`
	Call      bool      `parser:"( @'('"`
	Args      []*orNode `parser:"  ( '*' | @@ ( ',' @@ )* )? ')' )?"`
}
