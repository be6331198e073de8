// Package binder parses a SELECT with PostgreSQL's grammar, resolves its names, and gives it as relational algebra.
// It needs no database, so it knows built-in functions by their names, and leaves types to the migration.
package binder

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	pg "github.com/sqlc-dev/oliphant"
	"github.com/sqlc-dev/oliphant/parser"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// These bound the work and the stack that a query can take. A CTE counts each time that it is read.
const (
	MaxLength  = 64 << 10
	maxDepth   = 100
	maxColumns = 5000
	maxTerms   = 20_000
)

// Relation is what a name in FROM stands for.
type Relation struct {
	// Input is its place among the query's inputs.
	Input  int
	Fields []Field
	// ID names the fields of its primary key, if it has one.
	ID []string
}

// Field is a column of a Relation.
type Field struct {
	Name string
	Type algebra.Type
}

// Resolver finds a name, whose schema is empty unless it is qualified. Its error is "cause; likely fix".
type Resolver func(schema, name string) (Relation, error)

// Result is a query that has been read.
type Result struct {
	algebra.Query
	Namer *algebra.Namer
	// Scalars names the functions that were taken to give one value for one row.
	Scalars []string
	// NotIn says that the query tells a null result of IN from false.
	NotIn bool
}

type binder struct {
	Result
	sql     string
	resolve Resolver
	depth   int
	terms   int
	// at is the place of the last node that had one.
	at int
}

// Bind reads a query. Its error is an *algebra.Refusal.
func Bind(sql string, resolve Resolver) (result Result, err error) {
	defer algebra.CatchRefusal(&err)
	b := &binder{sql: sql, resolve: resolve, Result: Result{Namer: new(algebra.Namer)}}
	stmt := parse(sql)
	b.Query = b.query(stmt, nil).Query
	b.checkNames(stmt)
	return b.Result, nil
}

// checkNames refuses outputs that a view could not have.
func (b *binder) checkNames(stmt *pg.SelectStmt) {
	for stmt.Larg != nil {
		stmt = stmt.Larg
	}
	if b.at = 0; len(b.Names) == 0 {
		b.refuse("the query selects no column; name at least one")
	}
	for i, name := range b.Names {
		if len(stmt.TargetList) > 0 {
			// After a *, this may be a later one.
			b.moveTo(stmt.TargetList[min(i, len(stmt.TargetList)-1)].GetResTarget().Location)
		}
		if slices.Contains(b.Names[:i], name) {
			b.refuse("two columns of the results are called %q; give one another name with AS", name)
		}
		if strings.HasPrefix(name, "_") {
			b.refuse("names that start with _ are kept for pgjoin's own use; give %s another with AS", name)
		}
	}
}

func parse(sql string) *pg.SelectStmt {
	if len(sql) > MaxLength {
		algebra.Refuse(0, "the query has %d bytes, and the limit is %d; split it into joins that read each other", len(sql), MaxLength)
	}
	tokens := sqlscan.Code(sql)
	checkNesting(tokens)
	checkJoinWords(tokens)
	tree, err := pg.Parse(sql)
	if cause, ok := errors.AsType[*parser.Error](err); ok {
		at := byteOffset(sql, cause.Cursorpos-1)
		checkForeignWords(tokens, at)
		algebra.Refuse(at, "%s; %s", cause.Message, syntaxAdvice(sql, tokens, at))
	}
	switch {
	case err != nil:
		algebra.Refuse(0, "%v; write the query as PostgreSQL would take it", err)
	case len(tree.Stmts) == 0:
		algebra.Refuse(0, "there is no statement; write one SELECT")
	case len(tree.Stmts) > 1:
		algebra.Refuse(int(tree.Stmts[1].StmtLocation), "a second statement starts here; give each SELECT a join of its own")
	case tree.Stmts[0].Stmt.GetSelectStmt() == nil:
		algebra.Refuse(tokens[0].Start, "this is not a SELECT; write only the SELECT, since pgjoin creates the view")
	}
	return tree.Stmts[0].Stmt.GetSelectStmt()
}

// checkNesting comes before the parser, which has no limit of its own.
func checkNesting(tokens []sqlscan.Token) {
	depth := 0
	for _, t := range tokens {
		if t.Is(")", "]") {
			depth--
		} else if t.Is("(", "[") {
			if depth++; depth > maxDepth {
				algebra.Refuse(t.Start, "brackets are nested more than %d deep; simplify the query", maxDepth)
			}
		}
	}
}

func byteOffset(text string, characters int) (offset int) {
	for ; characters > 0 && offset < len(text); characters-- {
		_, size := utf8.DecodeRuneInString(text[offset:])
		offset += size
	}
	return offset
}

// descend returns the function that comes back up.
func (b *binder) descend() func() {
	if b.depth++; b.depth > 2*maxDepth {
		b.refuse("the query is nested more than %d deep; simplify it", 2*maxDepth)
	}
	if b.Namer.Count() > maxColumns {
		b.refuse("the query has more than %d columns in all its parts; split it into joins that read each other", maxColumns)
	}
	if b.terms++; b.terms > maxTerms {
		b.refuse("the query has more than %d terms in all its parts; put a long list in an array or in an event", maxTerms)
	}
	return func() { b.depth-- }
}

// moveTo takes a node's location, which is negative where the grammar made the node up.
func (b *binder) moveTo(location int32) int {
	if location >= 0 {
		b.at = int(location)
	}
	return b.at
}

func (b *binder) refuse(format string, args ...any) { algebra.Refuse(b.at, format, args...) }

func names(nodes []*pg.Node) []string {
	texts := make([]string, len(nodes))
	for i, node := range nodes {
		texts[i] = node.GetString_().GetSval()
	}
	return texts
}
