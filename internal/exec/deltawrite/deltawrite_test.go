package deltawrite_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go/table/dv"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/laketest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// place is an engine with an export path. In its SQL, $T is a table there.
type place struct {
	t     *testing.T
	lake  *engine.Engine
	table string
	s3    *laketest.S3
}

func onDisk(t *testing.T) *place {
	dir := t.TempDir()
	return &place{t: t, lake: laketest.Open(t, engine.Config{ExportPaths: []string{dir}}), table: dir + "/t"}
}

func onS3(t *testing.T) *place {
	s3 := laketest.StartS3(t, 0)
	properties := s3.Properties()
	properties["s3.retry.num-retries"] = "0"
	config := engine.Config{ExportPaths: []string{"s3://lake/out"}, CatalogProperties: properties, RangedReadThreshold: 1}
	return &place{t, laketest.Open(t, config), "s3://lake/out/t", s3}
}

func inBoth(t *testing.T, test func(*testing.T, *place)) {
	t.Run("disk", func(t *testing.T) { test(t, onDisk(t)) })
	t.Run("s3", func(t *testing.T) { test(t, onS3(t)) })
}

func (p *place) try(sql string, args ...any) ([]string, error) {
	session := p.lake.NewSession()
	defer session.Close()
	rows, err := session.Query(p.t.Context(), strings.ReplaceAll(sql, "$T", p.table), args...)
	if err != nil {
		return nil, err
	}
	return laketest.Lines(rows, nil)
}

func (p *place) rows(sql string, args ...any) string {
	p.t.Helper()
	lines, err := p.try(sql, args...)
	require.NoError(p.t, err, sql)
	return strings.Join(lines, " ")
}

func copyTo(query, options string) string {
	return "COPY (" + query + ") TO '$T' (FORMAT delta, " + options + ")"
}

func (p *place) files(suffix string) []string {
	if p.s3 != nil {
		return p.s3.Keys(suffix)
	}
	return laketest.Files(p.t, p.table, suffix)
}

func TestWritersAtOnceLoseNothing(t *testing.T) {
	inBoth(t, func(t *testing.T, p *place) {
		const writers, rounds = 3, 2
		var wg sync.WaitGroup
		all := func(sql func(writer int) string) {
			for writer := range writers {
				wg.Go(func() {
					for range rounds {
						_, err := p.try(sql(writer))
						assert.NoError(t, err)
					}
				})
			}
			wg.Wait()
		}
		all(func(writer int) string {
			return copyTo(fmt.Sprint("SELECT ", writer+1, " AS id, 0 AS n"), "MODE append")
		})
		all(func(int) string {
			return copyTo("SELECT 0 AS id, max(n) + 1 AS n FROM delta_scan('$T')", "MODE upsert, KEYS id")
		})
		require.Equal(t, "7|12|6", p.rows("SELECT count(*), sum(id), max(n) FROM delta_scan('$T')"))
		require.Len(t, p.files(".json"), 2*writers*rounds)
		require.Len(t, p.files(".parquet"), 2*writers*rounds+len(p.files(".checkpoint.parquet")), "a write that lost has left a file")
		require.NotEmpty(t, p.files(".checkpoint.parquet"))
	})
}

// beforeCommit has something happen between a write's files and its first attempt to commit.
func (p *place) beforeCommit(happen func()) {
	var done atomic.Bool
	p.s3.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if isCommit(r) && !done.Swap(true) {
			happen()
		}
		store.ServeHTTP(w, r)
	})
}

func isCommit(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".json")
}

func TestWhatConflicts(t *testing.T) {
	p := onS3(t)
	upsert := func(id int) string {
		return copyTo(fmt.Sprint("SELECT ", id, " AS id, 'new' AS v"), "MODE upsert, KEYS id")
	}
	appendRow := func(id int) string { return copyTo(fmt.Sprint("SELECT ", id, " AS id, 'old' AS v"), "MODE append") }
	overwrite := copyTo("SELECT 9 AS id, 'all' AS v", "MODE overwrite")
	for i, c := range []struct {
		ours, theirs string
		conflict     bool
	}{
		{appendRow(3), overwrite, false},
		{upsert(1), upsert(2), false},
		{upsert(1), appendRow(3), false},
		{upsert(3), appendRow(3), true},
		{upsert(1), overwrite, true},
		{overwrite, appendRow(3), true},
		{appendRow(3), copyTo("SELECT 4 AS id, 1 AS more", "MODE append, EVOLVE_SCHEMA"), true},
		{copyTo("FROM delta_scan('$T')", "MODE append"), appendRow(3), true},
	} {
		p.table = fmt.Sprint("s3://lake/out/", i)
		p.rows(copyTo("SELECT range + 1 AS id, 'old' AS v FROM range(2)", "PARTITION_BY id"))
		p.beforeCommit(func() {
			_, err := p.try(c.theirs)
			assert.NoError(t, err)
		})
		_, err := p.try("BEGIN; " + c.ours)
		require.ErrorContains(t, err, "cannot be part of a transaction")
		session := p.lake.NewSession()
		require.NoError(t, session.Begin()) // As a driver does unasked. Outside a transaction the write would run again.
		_, err = session.Exec(t.Context(), strings.ReplaceAll(c.ours, "$T", p.table))
		if c.conflict {
			require.ErrorIs(t, err, engine.ErrConflict, "case %d", i)
		} else {
			require.NoError(t, err, "case %d", i)
		}
	}
}

func TestALostAnswerCommitsOnceAndDeletesNothing(t *testing.T) {
	p := onS3(t)
	write := copyTo("SELECT 1 AS id", "MODE append")
	var blind atomic.Bool
	loseAnswers := func(thenBlind bool) {
		p.s3.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if isCommit(r) {
				store.ServeHTTP(httptest.NewRecorder(), r)
				blind.Store(thenBlind)
			} else if !blind.Load() || r.Method != http.MethodGet {
				store.ServeHTTP(w, r)
				return
			}
			laketest.Refuse(w, http.StatusInternalServerError, "InternalError")
		})
	}
	loseAnswers(false)
	require.Equal(t, "1|0|0|0", p.rows(write))
	loseAnswers(true)
	_, err := p.try(write)
	require.ErrorIs(t, err, engine.ErrOutcomeUnknown)
	p.s3.Interfere(nil)
	require.Equal(t, "2", p.rows("SELECT sum(id) FROM delta_scan('$T')"))
}

func TestAFailedWriteLeavesNothing(t *testing.T) {
	p := onS3(t)
	var uploads atomic.Int32
	var inTurn sync.Mutex // So that the first file is stored before the second is refused.
	p.s3.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		inTurn.Lock()
		defer inTurn.Unlock()
		if r.Method == http.MethodPut && uploads.Add(1) == 2 {
			laketest.Refuse(w, http.StatusForbidden, "AccessDenied")
			return
		}
		store.ServeHTTP(w, r)
	})
	_, err := p.try(copyTo("SELECT range AS id, 1 AS v FROM range(2)", "PARTITION_BY id"))
	require.ErrorContains(t, err, "AccessDenied")
	require.Empty(t, p.files(""))
}

func TestATableInAnothersPlaceIsNotTakenForIt(t *testing.T) {
	p := onDisk(t)
	for _, value := range []string{"1", "2"} {
		require.NoError(t, os.RemoveAll(p.table))
		p.rows(copyTo("SELECT "+value+" AS id", "MODE create"))
		require.Equal(t, value, p.rows("FROM delta_scan('$T')"))
	}
}

func TestARewriteLeavesOutWhatAVectorDeleted(t *testing.T) {
	p := onDisk(t)
	p.rows(copyTo("SELECT range AS id, 'old' AS v FROM range(3)", "MODE create"))
	positions := dv.NewRoaringPositionBitmap()
	positions.Set(1)
	vector, err := dv.SerializeDV(positions)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(p.table+"/v.bin", append([]byte{1}, vector...), 0o666))
	commit := fmt.Sprintf(`{"protocol":{"minReaderVersion":3,"minWriterVersion":7,"readerFeatures":["deletionVectors"],"writerFeatures":["deletionVectors"]}}
		{"remove":{"path":%q}}
		{"add":{"path":%[1]q,"stats":"{\"numRecords\":3}","deletionVector":{"storageType":"p","pathOrInlineDv":%q,"offset":1,"sizeInBytes":%d,"cardinality":1}}}`,
		filepath.Base(p.files(".parquet")[0]), p.table+"/v.bin", len(vector)-8)
	require.NoError(t, os.WriteFile(p.table+"/_delta_log/00000000000000000001.json", []byte(commit), 0o666))
	require.Equal(t, "0|old 2|old", p.rows("FROM delta_scan('$T') ORDER BY id"))
	require.Equal(t, "0|1|0|2", p.rows(copyTo("SELECT 2 AS id, 'new' AS v", "MODE upsert, KEYS id")))
	require.Equal(t, "0|old 2|new", p.rows("FROM delta_scan('$T') ORDER BY id"))
}

func TestALogLeadsNowhereThatIsNotAllowed(t *testing.T) {
	p, outside := onDisk(t), onDisk(t)
	outside.rows(copyTo("SELECT 1 AS id", "MODE create"))
	p.rows(copyTo("SELECT 2 AS id", "MODE create"))
	other := outside.files(".parquet")[0]
	relative, err := filepath.Rel(p.table, other)
	require.NoError(t, err)
	require.NoError(t, os.Symlink(other, p.table+"/link.parquet"))
	for _, path := range []string{other, "file://" + other, relative, strings.ReplaceAll(relative, ".", "%2E"), "link.parquet", p.lake.Warehouse() + "/a.parquet"} {
		add := fmt.Sprintf(`{"add":{"path":%q,"partitionValues":{},"size":1,"modificationTime":1,"dataChange":true}}`, path)
		require.NoError(t, os.WriteFile(p.table+"/_delta_log/00000000000000000001.json", []byte(add), 0o666))
		for _, sql := range []string{"FROM delta_scan('$T')", copyTo("SELECT 1 AS id", "MODE upsert, KEYS id"), copyTo("SELECT 1 AS id", "MODE overwrite")} {
			_, err := p.try(sql)
			require.ErrorIs(t, err, engine.ErrDenied, "%s with %s", sql, path)
		}
	}
	require.NoError(t, os.RemoveAll(p.table+"/_delta_log"))
	require.NoError(t, os.Symlink(outside.table+"/_delta_log", p.table+"/_delta_log"))
	for _, sql := range []string{"FROM delta_scan('$T')", copyTo("SELECT 1 AS id", "MODE append")} {
		_, err := p.try(sql)
		require.ErrorIs(t, err, engine.ErrDenied, sql)
	}
}

func TestAScanDownloadsOnlyWhatItNeeds(t *testing.T) {
	p := onS3(t)
	p.rows(copyTo("SELECT range AS id, range % 3 AS part, md5(range::VARCHAR) AS noise FROM range(60000)", "PARTITION_BY part"))
	p.lake = laketest.Open(t, engine.Config{AllowPaths: []string{"s3://lake/out"}, CatalogProperties: p.s3.Properties(), RangedReadThreshold: 1})
	p.s3.Requests()
	require.Equal(t, "59998", p.rows("SELECT max(id) FROM delta_scan('$T', version => $1) WHERE part = $2", 0, 1))
	requests, bytes := p.s3.Requests()
	var keys []string
	for _, request := range requests {
		if strings.HasSuffix(request.Key, ".parquet") && !slices.Contains(keys, request.Key) {
			keys = append(keys, request.Key)
		}
	}
	require.Len(t, keys, 1)
	require.Less(t, bytes, int64(150_000))
	_, err := p.try(copyTo("SELECT 1 AS id", "MODE append"))
	require.ErrorIs(t, err, engine.ErrDenied)
}

func TestAMergeThatWouldLoseRowsChangesNothing(t *testing.T) {
	p := onDisk(t)
	p.rows(copyTo("SELECT range AS id, 0 AS n FROM range(3)", "MODE create"))
	// The log now says that the file has a row which reading it does not yield.
	entry := p.files(".json")[0]
	text, err := os.ReadFile(entry)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(entry, []byte(strings.Replace(string(text), `numRecords\":3`, `numRecords\":4`, 1)), 0o600))
	before := p.files("")
	_, err = p.try(copyTo("SELECT 1 AS id, 1 AS n", "MODE upsert, KEYS id"))
	require.ErrorContains(t, err, "produced 3 rows where 4 were due")
	require.Equal(t, before, p.files(""))
}
