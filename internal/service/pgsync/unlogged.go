package pgsync

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// errNeedsCopy is for a change to the rows that is not in the log.
var errNeedsCopy = errors.New("rows may have changed outside the log")

// traits are what PostgreSQL's catalog shows of the statements that change rows without logging them. A source's record
// keeps the traits that were last found harmless, and checkLogged compares those with the present ones.
//
// Several traits are made of the xmin of catalog rows, which is the transaction that last wrote them. So a change shows
// even if it was undone before we looked. When in doubt, the table is copied again.
type traits struct {
	// Storage is a digest of the members' files. It changes with TRUNCATE and whenever rows are rewritten.
	Storage string `json:"storage"`
	// Attachments is a digest of the transactions that attached the members. Older records lack it.
	Attachments string `json:"attachments,omitempty"`
	// Alterations is a digest of the transactions that last altered each column. It is empty if none has been altered.
	Alterations string `json:"alterations,omitempty"`
	// Composites is a digest of the attributes of the composite types that the columns use, at any depth.
	Composites string `json:"composites,omitempty"`
	// Publication is the transaction that last set the publication's options. Older records lack it.
	Publication string `json:"publication,omitempty"`
	// Key changes when the primary key is made anew.
	Key uint32 `json:"key"`
	// LastColumn is the highest number that any has had, also a generated one.
	LastColumn int16 `json:"last_column"`
	// Labels are the values of its enums, each after its oid.
	Labels []string `json:"labels,omitempty"`
	// Enums are the numbers of the columns that hold an enum or a list of one.
	Enums []int16 `json:"enums,omitempty"`
}

// traitsSQL follows the columns' types through domains, arrays, ranges and composites. A table's system columns are
// written only when it is created, so a column with another xmin than theirs has been altered since.
const traitsSQL = `
	WITH RECURSIVE
	replicated AS (SELECT attnum, atttypid, xmin AS writer FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),
	used AS (SELECT atttypid AS oid FROM replicated UNION
		SELECT unnest(ARRAY[typbasetype, typelem]
			|| ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
			|| ARRAY(SELECT rngsubtype FROM pg_range WHERE used.oid IN (rngtypid, rngmultitypid)))
		FROM used JOIN pg_type USING (oid))
	SELECT
		coalesce((SELECT md5(string_agg(attnum || ' ' || writer, ' ' ORDER BY attnum)) FROM replicated
			WHERE NOT writer = (SELECT xmin FROM pg_attribute WHERE attrelid = $1 AND attnum = -1)), ''),
		coalesce((SELECT md5(string_agg(concat_ws(' ', attrelid, attnum, atttypid), ' ' ORDER BY attrelid, attnum))
			FROM used JOIN pg_type USING (oid) JOIN pg_attribute ON attrelid = typrelid AND attnum > 0), ''),
		coalesce((SELECT xmin::text FROM pg_publication WHERE pubname = $2), ''),
		coalesce((SELECT oid FROM pg_constraint WHERE conrelid = $1 AND contype = 'p'), 0),
		(SELECT relnatts FROM pg_class WHERE oid = $1),
		(SELECT array_agg(e.oid || ' ' || enumlabel ORDER BY e.oid) FROM pg_enum e JOIN used ON used.oid = enumtypid)`

// member is a table itself, or one of the partitions below it.
type member struct {
	OID uint32
	// File is its relfilenode, or 0 if it is partitioned. Attachment is the transaction that made it a partition.
	File, Attachment string
	// Rewritten says that it no longer has its first file.
	Rewritten bool
	// NeverAttached says that it has had the same parent since it was created, as with CREATE TABLE … PARTITION OF.
	NeverAttached bool
}

// membersSQL lists the oldest first. ATTACH and DETACH rewrite the catalog row of each of a partition's columns, so if one
// still has the transaction and the command that wrote the system columns, neither has happened.
const membersSQL = treeSQL + `
	SELECT l.oid, l.relfilenode::text, coalesce(i.xmin::text, ''), l.relfilenode NOT IN (0, l.oid),
		EXISTS (SELECT FROM pg_attribute a JOIN pg_attribute s ON s.attrelid = a.attrelid AND s.attnum = -1
			WHERE a.attrelid = l.oid AND a.attnum > 0 AND a.xmin = s.xmin AND a.cmin = s.cmin)
	FROM tree JOIN pg_class l USING (oid) LEFT JOIN pg_inherits i ON i.inhrelid = l.oid AND l.oid <> $1 ORDER BY l.oid`

// readTraits fills in the members, and the traits other than Enums.
func (t *relation) readTraits(ctx context.Context, db querier, publication string) error {
	err := db.QueryRow(ctx, traitsSQL, t.oid, publication).Scan(&t.Alterations, &t.Composites, &t.Publication, &t.Key, &t.LastColumn, &t.Labels)
	if err != nil {
		return err
	}
	rows, _ := db.Query(ctx, membersSQL, t.oid) // CollectRows reports the error.
	t.members, err = pgx.CollectRows(rows, pgx.RowToStructByPos[member])
	if err != nil {
		return err
	}
	files, attachments := digests(t.members)
	t.Storage, t.Attachments = files[len(files)-1], attachments[len(attachments)-1]
	return nil
}

// digests returns, at each index, the digests of the members up to and including that one. A record so needs no list of
// the partitions: its digests stand at some index, and the members after that are new.
func digests(members []member) (files, attachments []string) {
	ofFiles, ofAttachments := md5.New(), md5.New()
	separator := ""
	for _, m := range members {
		ofFiles.Write([]byte(separator + m.File))
		ofAttachments.Write([]byte(separator + m.Attachment))
		files = append(files, hex.EncodeToString(ofFiles.Sum(nil)))
		attachments = append(attachments, hex.EncodeToString(ofAttachments.Sum(nil)))
		separator = " "
	}
	return files, attachments
}

func needsCopy(reason string) error { return fmt.Errorf("%w: %s", errNeedsCopy, reason) }

// checkLogged returns errNeedsCopy if, since the record, rows may have come, gone or changed without a change in the log.
func (r record) checkLogged(ctx context.Context, pg *server, t *relation, added []column) error {
	rewritten := t.Storage != r.Storage
	if t.partitioned() {
		if err := r.checkPartitions(ctx, pg, t); err != nil {
			return err
		}
		rewritten = false // Only new partitions have changed the digest.
	}
	filled := func(c column) bool {
		return slices.Contains(t.defaulted, c.Number) || rewritten || c.Number <= r.LastColumn
	}
	switch {
	case slices.ContainsFunc(added, filled):
		return needsCopy("an added column may have values")
	case rewritten && t.Alterations != r.Alterations: // TRUNCATE, VACUUM FULL and CLUSTER alter no column.
		return needsCopy("a column was altered, and the table rewritten")
	case t.Key != r.Key:
		return needsCopy("the primary key was made anew")
	case slices.ContainsFunc(r.Labels, func(label string) bool { return !slices.Contains(t.Labels, label) }):
		return needsCopy("an enum's value was renamed")
	case t.Composites != r.Composites:
		return needsCopy("a composite type was changed")
	case r.Publication != "" && t.Publication != r.Publication:
		return needsCopy("the publication was altered, and may have left out changes for a while")
	}
	return nil
}

// checkPartitions accepts only new partitions whose rows have all been in the log. The catalog shows no difference
// between TRUNCATE and VACUUM FULL of a partition, so both count as a change.
func (r record) checkPartitions(ctx context.Context, pg *server, t *relation) error {
	files, attachments := digests(t.members)
	last := slices.Index(files, r.Storage)
	if last < 0 || r.Attachments != "" && attachments[last] != r.Attachments {
		return needsCopy("a partition was dropped, detached, attached, truncated or rewritten")
	}
	fresh := t.members[last+1:]
	if slices.ContainsFunc(fresh, func(m member) bool { return m.Rewritten }) {
		return needsCopy("a new partition was truncated or rewritten")
	}
	if !slices.ContainsFunc(fresh, func(m member) bool { return !m.NeverAttached }) {
		return nil
	}
	empty, err := pg.areEmpty(ctx, fresh)
	if err == nil && !empty {
		return needsCopy("a partition was attached, and has rows")
	}
	return err
}

// areEmpty reports whether all the members have no rows. One that is locked or gone counts as having rows.
func (pg *server) areEmpty(ctx context.Context, members []member) (empty bool, err error) {
	var oids []uint32
	for _, m := range members {
		oids = append(oids, m.OID)
	}
	err = pgx.BeginFunc(ctx, pg, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '1s'"); err != nil {
			return err
		}
		return tx.QueryRow(ctx, "SELECT bool_and(pg_relation_size(oid) IS NOT DISTINCT FROM 0) FROM unnest($1::oid[]) AS oid", oids).Scan(&empty)
	})
	if hasCode(err, lockNotAvailable) {
		return false, nil
	}
	return empty, err
}

// changedPartitions returns those that the stream has named for changes which are yet to be applied.
func (r record) changedPartitions(changeFiles []*changeFile) (changes []partitionChange) {
	for _, p := range changeFiles {
		for _, change := range p.partitions {
			if change.commit >= r.LSN {
				changes = append(changes, change)
			}
		}
	}
	return changes
}

// checkAttachedEarlier finds a partition that had changes in the transaction that made it one. PostgreSQL truncates a
// table of the same transaction in place, which shows neither in the log nor in the catalog.
//
// The partition may have been made in a subtransaction, whose ID is later than the one in the stream. So every
// partition counts that is no older than the transaction, even if another transaction made it.
func (pg *server) checkAttachedEarlier(ctx context.Context, changes []partitionChange) error {
	if len(changes) == 0 {
		return nil
	}
	var oids, xids []uint32
	for _, change := range changes {
		oids = append(oids, change.oid)
		xids = append(xids, change.xid)
	}
	var found bool
	err := pg.QueryRow(ctx, `SELECT EXISTS (SELECT FROM unnest($1::oid[], $2::xid[]) AS change (partition, writer)
		JOIN pg_inherits i ON i.inhrelid = change.partition WHERE age(i.xmin) BETWEEN 0 AND age(change.writer))`, oids, xids).Scan(&found)
	if found {
		return needsCopy("a partition had changes in the transaction that made it, and may have been truncated there")
	}
	return err
}

// checkStillAttached finds a partition that came, got rows and went again between two looks at the catalog.
func (t *relation) checkStillAttached(changes []partitionChange) error {
	if slices.ContainsFunc(changes, func(c partitionChange) bool { return !slices.Contains(t.relatives, c.oid) }) {
		return needsCopy("a partition that had changes was dropped or detached")
	}
	return nil
}
