package syntax

import (
	"math"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

// maxActions bounds one ALTER, each of whose actions may add a schema to the table's metadata.
const maxActions = 1000

// Alter is ALTER TABLE, ALTER VIEW or COMMENT ON.
type Alter struct {
	Table    Name
	IfExists bool
	// Actions are Constraints to add, or of the types that follow. They take effect in order.
	Actions []any
}

// Rename gives a table or view another name.
type Rename struct{ To Name }

// AddColumn adds a column, or a field to the struct that Parent names.
type AddColumn struct {
	Parent      Name
	Column      types.Column
	IfNotExists bool
	ColumnOptions
	Constraints
	Position
}

// Position places a field among its siblings. The zero value leaves it where it is, or last.
type Position struct {
	First bool
	After string
}

// DropColumn removes a column or a nested field.
type DropColumn struct {
	Column   Name
	IfExists bool
}

// AlterColumn makes one change to a column or a nested field.
type AlterColumn struct {
	Column      Name
	RenameTo    string
	Type        *types.SQL
	DropNotNull bool
	SetNotNull  bool
	// Generated is ALWAYS or BY DEFAULT, for an identity column. Restart is its next number.
	Generated    string
	Restart      *int64
	DropIdentity bool
	// Default is SQL, which is NULL to drop the default.
	Default UserSQL
	Comment *string
	Position
}

// DropConstraint removes a CHECK or the primary key. Without a Name it is the primary key.
type DropConstraint struct {
	Name     string
	IfExists bool
}

// SetPartitioning gives later files another partition spec.
type SetPartitioning struct{ Terms []Term }

// SetSorting gives later files another sort order.
type SetSorting struct{ Terms []SortTerm }

// SetProperties sets some properties and removes others.
type SetProperties struct {
	Set   map[string]string
	Reset []string
}

// CreateRef adds a branch or a tag. Zero values mean the current snapshot, and the table's retention.
type CreateRef struct {
	Name                      string
	Tag, Replace, IfNotExists bool
	SnapshotID                int64
	Retain, MaxSnapshotAge    time.Duration
	MinSnapshots              int
}

// DropRef removes a branch or a tag.
type DropRef struct {
	Name          string
	Tag, IfExists bool
}

func (p *parser) alter() *Alter {
	p.objectKind("ALTER", "TABLE", "VIEW", materializedView)
	alter := &Alter{IfExists: p.accept("IF EXISTS")}
	alter.Table = p.name()
	if p.accept("RENAME TO") {
		alter.Actions = []any{Rename{p.name()}}
		if p.at(",") {
			p.unsupported(renameAlone)
		}
		return alter
	}
	p.each(func(item *parser) {
		if len(alter.Actions) == maxActions {
			p.fail(fault.Exhausted.Errorf("ALTER has more actions than the limit of %d", maxActions))
		}
		alter.Actions = append(alter.Actions, item.action())
	})
	return alter
}

func (p *parser) action() any {
	p.refuseListed(alterClauses)
	switch p.expect("RENAME", "ADD", "DROP", "ALTER", "SET", "RESET", "CREATE") {
	case "RENAME":
		p.accept("COLUMN")
		rename := AlterColumn{Column: p.name()}
		p.expect("TO")
		rename.RenameTo = p.identifier()
		return rename
	case "ADD":
		if !p.atConstraint() {
			return p.addColumn()
		}
		var added Constraints
		p.tableConstraint(&added)
		return added
	case "DROP":
		return p.dropPart()
	case "ALTER":
		return p.alterColumn()
	case "SET":
		return p.setPart()
	case "RESET":
		return p.resetPart()
	}
	return p.createRef()
}

func (p *parser) addColumn() (add AddColumn) {
	p.accept("COLUMN")
	add.IfNotExists = p.accept("IF NOT EXISTS")
	path := p.name()
	add.Parent, add.Column = path[:len(path)-1], p.typed(path[len(path)-1])
	add.ColumnOptions = p.before("FIRST", "AFTER").columnOptions(&add.Column, path, &add.Constraints)
	add.Position = p.position()
	return add
}

func (p *parser) position() (position Position) {
	if position.First = p.accept("FIRST"); !position.First && p.accept("AFTER") {
		sibling := p.name()
		position.After = sibling[len(sibling)-1]
	}
	return position
}

func (p *parser) dropPart() any {
	if len(p.tokens) > 1 { // Alone, these words name a column.
		if kind := p.oneOf("BRANCH", "TAG"); kind != "" {
			ifExists := p.accept("IF EXISTS")
			return DropRef{p.word(), kind == "TAG", ifExists}
		}
	}
	if p.accept("PRIMARY KEY") {
		return DropConstraint{IfExists: p.accept("IF EXISTS")}
	}
	defer p.accept("CASCADE", "RESTRICT") // Nothing outside the table can depend on a part of it.
	if p.accept("CONSTRAINT") {
		ifExists := p.accept("IF EXISTS")
		return DropConstraint{p.identifier(), ifExists}
	}
	p.accept("COLUMN")
	ifExists := p.accept("IF EXISTS")
	return DropColumn{p.name(), ifExists}
}

func (p *parser) alterColumn() AlterColumn {
	p.accept("COLUMN")
	alter := AlterColumn{Column: p.name()}
	if alter.Position = p.position(); alter.Position != (Position{}) {
		return alter
	}
	p.refuseListed(alterColumnClauses)
	switch p.expect("TYPE", "SET DATA TYPE", "SET TYPE", "DROP NOT NULL", "SET NOT NULL", "SET DEFAULT", "DROP DEFAULT",
		"SET GENERATED", "RESTART", "DROP IDENTITY", "COMMENT") {
	case "DROP NOT NULL":
		alter.DropNotNull = true
	case "SET NOT NULL":
		alter.SetNotNull = true
	case "SET GENERATED":
		alter.Generated = p.expect("ALWAYS", "BY DEFAULT")
	case "RESTART":
		p.expect("WITH")
		alter.Restart = new(p.integer())
	case "DROP IDENTITY":
		alter.DropIdentity = true
	case "COMMENT":
		alter.Comment = new(p.literal())
	case "SET DEFAULT":
		alter.Default = p.userSQL("an expression")
	case "DROP DEFAULT":
		alter.Default = "NULL"
	default:
		alter.Type = new(p.before("USING").sqlType())
		if p.at("USING") {
			p.unsupported("USING is not supported, since a change of type rewrites no file; add a column, UPDATE it, and drop the old one")
		}
	}
	return alter
}

func (p *parser) setPart() any {
	switch {
	case p.accept("PARTITIONED BY ( )"):
		return SetPartitioning{}
	case p.accept("SORTED BY ( )"):
		return SetSorting{}
	case p.accept("PARTITIONED BY"):
		return SetPartitioning{p.terms()}
	case p.accept("SORTED BY"):
		return SetSorting{p.sortTerms()}
	}
	p.accept("TBLPROPERTIES")
	return SetProperties{Set: p.properties()}
}

func (p *parser) resetPart() any {
	switch p.oneOf("PARTITIONED BY", "SORTED BY") {
	case "PARTITIONED BY":
		return SetPartitioning{}
	case "SORTED BY":
		return SetSorting{}
	}
	var reset SetProperties
	p.parenthesized().each(func(item *parser) { reset.Reset = append(reset.Reset, item.word()) })
	return reset
}

func (p *parser) createRef() (ref CreateRef) {
	ref.Replace = p.accept("OR REPLACE")
	ref.Tag = p.expect("BRANCH", "TAG") == "TAG"
	ref.IfNotExists = p.accept("IF NOT EXISTS")
	ref.Name = p.word()
	if p.accept("AS OF VERSION") {
		ref.SnapshotID = p.number(math.MaxInt64)
	}
	if p.accept("RETAIN") {
		ref.Retain = p.duration()
	}
	if !ref.Tag && p.accept("WITH SNAPSHOT RETENTION") {
		if len(p.tokens) > 1 && is(p.tokens[1], "SNAPSHOTS") {
			ref.MinSnapshots = int(p.number(math.MaxInt32))
			p.take(1)
		}
		if ref.MinSnapshots == 0 || !p.done() {
			ref.MaxSnapshotAge = p.duration()
		}
	}
	return ref
}

func (p *parser) duration() time.Duration {
	const maxCount = 100_000 // Of days, so that a Duration holds it.
	count := time.Duration(p.number(maxCount))
	unit := strings.TrimSuffix(p.expect("DAYS", "HOURS", "MINUTES", "DAY", "HOUR", "MINUTE"), "S")
	return count * map[string]time.Duration{"DAY": 24 * time.Hour, "HOUR": time.Hour, "MINUTE": time.Minute}[unit]
}

func (p *parser) comment() *Alter {
	ofColumn := p.objectKind("COMMENT ON", "TABLE", "VIEW", materializedView, "COLUMN") == "COLUMN"
	name, text := p.name(), ""
	p.expect("IS")
	if !p.accept("NULL") {
		text = p.word()
	}
	switch {
	case ofColumn: // Only the catalog can tell where the table's name ends.
		return &Alter{Actions: []any{AlterColumn{Column: name, Comment: &text}}}
	case text == "":
		return &Alter{Table: name, Actions: []any{SetProperties{Reset: []string{"comment"}}}}
	}
	return &Alter{Table: name, Actions: []any{SetProperties{Set: map[string]string{"comment": text}}}}
}
