package pgsync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
)

// relation is a table as PostgreSQL's catalog has it.
type relation struct {
	oid                 uint32
	schema, name, owner string
	kind                string
	readable, filtered  bool
	// membership is the oid of its entry in the publication, or 0.
	membership uint32
	// relatives are the partitioned tables above it and the partitions below.
	relatives []uint32
	// Each of these names the table or a partition with a problem, or is "". The changes of anonymous lack the primary
	// key, those of unlogged are not in the log, and PostgreSQL would refuse updates of identityTooWide once it is published.
	anonymous, unlogged, identityTooWide string
	// undeferKeySQL is the statement that makes a deferrable primary key an ordinary one. generatedKey names a generated
	// column of the key.
	undeferKeySQL, generatedKey string
	// children are the tables that inherit from it, other than partitions.
	children []string
	traits
	members []member
	columns []column
	// defaulted has the numbers of the columns in which a row can get a value without a change in the log.
	defaulted []int16
}

type column struct {
	Number   int16  `json:"number"`
	Name     string `json:"name"`
	OID      uint32 `json:"oid"`
	Modifier int32  `json:"modifier"`
	// Declared is the type in PostgreSQL, and Type that in the lake.
	Declared string `json:"declared"`
	Type     string `json:"type"`
	Key      bool   `json:"key,omitempty"`
}

func (c column) String() string {
	if c.Key {
		return c.Name + " " + c.Declared + " (key)"
	}
	return c.Name + " " + c.Declared
}

func (t *relation) sql() string    { return quote.Name(t.schema) + "." + quote.Name(t.name) }
func (t *relation) String() string { return t.schema + "." + t.name }

func (t *relation) partitioned() bool { return strings.HasPrefix(t.kind, "p") }

// treeSQL selects a table and its partitions. pg_partition_tree is not used, because it would wait for their locks.
const treeSQL = `
	WITH RECURSIVE tree AS (SELECT $1::oid AS oid UNION
		SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class l ON l.oid = inhrelid WHERE l.relispartition)`

const relationSQL = treeSQL + `,
	above AS (SELECT $1::oid AS oid UNION
		SELECT inhparent FROM above JOIN pg_inherits ON inhrelid = above.oid JOIN pg_class l ON l.oid = inhrelid WHERE l.relispartition)
	SELECT n.nspname, c.relname, pg_get_userbyid(c.relowner), c.relkind::text || c.relpersistence::text,
		has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'), row_security_active(c.oid),
		coalesce((SELECT r.oid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid WHERE r.prrelid = c.oid AND p.pubname = $2), 0),
		ARRAY(SELECT oid FROM tree UNION SELECT oid FROM above),
		coalesce((SELECT min(l.oid::regclass::text) FROM tree JOIN pg_class l USING (oid) WHERE l.relreplident NOT IN ('d', 'f')
			AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = l.oid AND indisprimary AND indisreplident)), ''),
		coalesce((SELECT min(l.oid::regclass::text) FROM tree JOIN pg_class l USING (oid) WHERE l.relpersistence <> 'p' OR l.relkind NOT IN ('r', 'p')), ''),
		coalesce((SELECT min(l.oid::regclass::text) FROM tree JOIN pg_class l USING (oid) JOIN pg_attribute ON attrelid = l.oid
			WHERE l.relreplident = 'f' AND attgenerated <> '' AND NOT attisdropped AND current_setting('server_version_num')::int >= 180000), ''),
		coalesce((SELECT min(format('ALTER TABLE %s DROP CONSTRAINT %I, ADD CONSTRAINT %2$I %s', (pg_identify_object('pg_class'::regclass, conrelid, 0)).identity,
				conname, regexp_replace(pg_get_constraintdef(k.oid), ' DEFERRABLE( INITIALLY DEFERRED)?$', '')))
			FROM above JOIN pg_constraint k ON conrelid = above.oid WHERE contype = 'p' AND condeferrable AND conparentid = 0), ''),
		coalesce((SELECT min(attname::text) FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
			WHERE conrelid = c.oid AND contype = 'p' AND attgenerated <> ''), ''),
		ARRAY(SELECT l.oid::regclass::text FROM pg_inherits JOIN pg_class l ON l.oid = inhrelid WHERE inhparent = c.oid AND NOT l.relispartition ORDER BY 1),
		ARRAY(SELECT a.attnum FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid WHERE a.attrelid = c.oid AND (a.atthasdef OR a.attidentity <> ''
			OR t.typdefault IS NOT NULL OR EXISTS (SELECT FROM tree JOIN pg_attribute b ON b.attrelid = tree.oid WHERE b.attname = a.attname AND b.atthasmissing)))
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = $1`

// columnsSQL follows each column's type through domains and arrays. Generated columns are not replicated.
const columnsSQL = `
	WITH RECURSIVE inner_types AS (
		SELECT attnum, atttypid AS type, atttypmod AS modifier, 0 AS arrays, 0 AS depth FROM pg_attribute
		WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
		UNION ALL
		SELECT attnum, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END,
			arrays + (typtype <> 'd')::int, depth + 1
		FROM inner_types JOIN pg_type ON oid = type WHERE typtype = 'd' OR typinput = 'array_in'::regproc)
	SELECT DISTINCT ON (a.attnum) a.attnum, a.attname, a.atttypid, a.atttypmod, format_type(a.atttypid, a.atttypmod),
		EXISTS (SELECT FROM pg_index WHERE indrelid = $1 AND indisprimary AND a.attnum = ANY (indkey[0:indnkeyatts - 1])),
		i.type, i.modifier, CASE WHEN i.arrays = 0 THEN 0 WHEN t.typdelim <> ',' THEN 2 ELSE greatest(i.arrays, a.attndims) END, t.typtype = 'e'
	FROM inner_types i JOIN pg_attribute a ON a.attrelid = $1 AND a.attnum = i.attnum JOIN pg_type t ON t.oid = i.type
	ORDER BY a.attnum, i.depth DESC`

type querier interface {
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
}

// describe reads the catalog as it is at one moment, so that no change falls between two of the queries.
func (pg *server) describe(ctx context.Context, oid uint32) (t *relation, err error) {
	err = pgx.BeginTxFunc(ctx, pg, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		t, err = describe(ctx, tx, pg.slot, oid)
		return err
	})
	return t, err
}

// describe needs a transaction with one snapshot. It returns nil if there is no such table.
func describe(ctx context.Context, db querier, publication string, oid uint32) (*relation, error) {
	t := &relation{oid: oid}
	err := db.QueryRow(ctx, relationSQL, oid, publication).Scan(
		&t.schema, &t.name, &t.owner, &t.kind, &t.readable, &t.filtered, &t.membership, &t.relatives, &t.anonymous, &t.unlogged, &t.identityTooWide,
		&t.undeferKeySQL, &t.generatedKey, &t.children, &t.defaulted)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := t.readTraits(ctx, db, publication); err != nil {
		return nil, err
	}
	rows, _ := db.Query(ctx, columnsSQL, oid) // CollectRows reports it.
	t.columns, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (c column, err error) {
		var base uint32
		var modifier, dimensions int32
		var enum bool
		err = row.Scan(&c.Number, &c.Name, &c.OID, &c.Modifier, &c.Declared, &c.Key, &base, &modifier, &dimensions, &enum)
		if enum && dimensions <= 1 {
			t.Enums = append(t.Enums, c.Number)
		}
		c.Type = lakeType(base, modifier, dimensions)
		return c, err
	})
	return t, err
}

// find resolves a name as PostgreSQL would, and refuses a table that cannot be synced.
func (pg *server) find(ctx context.Context, name string) (*relation, error) {
	var oid uint32
	err := pg.QueryRow(ctx, "SELECT coalesce(to_regclass($1)::oid, 0)", name).Scan(&oid)
	if hasCode(err, insufficientPrivilege) {
		schema := "…"
		_ = pg.QueryRow(ctx, "SELECT quote_ident(parts[cardinality(parts) - 1]) FROM parse_ident($1) AS parts", name).Scan(&schema) // It only improves the advice.
		return nil, fault.Denied.Errorf("%w; in PostgreSQL, run GRANT USAGE ON SCHEMA %s TO %s", err, schema, pg.user())
	} else if err != nil {
		return nil, fault.Unavailable.Errorf("%w", err)
	}
	t, err := pg.describe(ctx, oid)
	if err == nil && t == nil {
		return nil, fault.NotFound.Errorf(`PostgreSQL has no table %s; a name with capitals needs double quotes, as in public."Orders"`, name)
	} else if err != nil {
		return nil, err
	}
	return t, t.check(pg.user())
}

// check refuses a table that cannot be synced. It must run before publishing, since PostgreSQL refuses updates of a
// published table that has no replica identity.
func (t *relation) check(user string) error {
	switch {
	case t.unlogged != "":
		return fault.Invalid.Errorf("%s is a view, or a table that is unlogged or foreign, and so has no changes in the log", t.unlogged)
	case !t.readable:
		return fault.Denied.Errorf("the user may not read %s; in PostgreSQL, run GRANT SELECT ON %s TO %s", t, t.sql(), user)
	case t.filtered:
		return fault.Denied.Errorf("row security would hide rows of %s; in PostgreSQL, run ALTER ROLE %s BYPASSRLS", t, user)
	case t.undeferKeySQL != "":
		return fault.Invalid.Errorf("the primary key of %s is deferrable, and PostgreSQL does not replicate by such a key; in PostgreSQL, run %s", t, t.undeferKeySQL)
	case t.generatedKey != "":
		return fault.Invalid.Errorf("the primary key of %s has a generated column, which is not replicated; choose another key or, if its writers can supply the value, in PostgreSQL, run ALTER TABLE %s ALTER COLUMN %s DROP EXPRESSION", t, t.sql(), quote.Name(t.generatedKey))
	case len(keysOf(t.columns)) == 0:
		return fault.Invalid.Errorf("%s needs a primary key; in PostgreSQL, run ALTER TABLE %s ADD PRIMARY KEY (…)", t, t.sql())
	case t.anonymous != "":
		return fault.Invalid.Errorf("the changes of %s do not carry its primary key; in PostgreSQL, run ALTER TABLE %[1]s REPLICA IDENTITY DEFAULT", t.anonymous)
	case t.identityTooWide != "":
		return fault.Invalid.Errorf("once it is published, PostgreSQL refuses updates of %s, whose replica identity has a generated column; run ALTER TABLE %[1]s REPLICA IDENTITY DEFAULT", t.identityTooWide)
	}
	return nil
}

// maxChildrenNamed keeps a warning short.
const maxChildrenNamed = 5

// warning says which rows a query of the table shows in PostgreSQL and the lake will lack, or is "".
func (t *relation) warning() string {
	if len(t.children) == 0 {
		return ""
	}
	names := strings.Join(t.children[:min(len(t.children), maxChildrenNamed)], ", ")
	if further := len(t.children) - maxChildrenNamed; further > 0 {
		names += fmt.Sprintf(" and %d more", further)
	}
	return fmt.Sprintf("only the rows of %s itself are synced, and not those of the tables that inherit from it: %s; add each of those that you want, with fan_in => true to share the target", t, names)
}

func keysOf(columns []column) []column {
	return slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return !c.Key })
}

func namesOf(columns []column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

// difference lists the places at which two tables' columns differ, or returns "".
func difference(a, b []column, inA, inB string) string {
	spell := func(columns []column, i int) string {
		if i >= len(columns) {
			return "missing"
		}
		return columns[i].String()
	}
	var places []string
	for i := range max(len(a), len(b)) {
		if spell(a, i) != spell(b, i) && len(places) < 5 {
			places = append(places, fmt.Sprintf("column %d is %s %s and %s %s", i+1, spell(a, i), inA, spell(b, i), inB))
		}
	}
	return strings.Join(places, "; ")
}
