package tests

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/flightlake/flightlake/internal/laketest"
)

// capped is a server that the system ends if it takes too much memory or processor time.
type capped struct {
	*laketest.Process
	*laketest.Client
	t *testing.T
}

func serveCapped(t *testing.T, flags ...string) capped {
	caps := []string{"prlimit", fmt.Sprint("--data=", int64(3<<30)), "--cpu=60", "--core=0"}
	p := laketest.ServeUnder(t, caps, append([]string{"--warehouse", t.TempDir(), "--memory-limit", "1GiB", "--threads", "2"}, flags...)...)
	return capped{p, laketest.Dial(t, p.Address, grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64<<20))), t}
}

func (c capped) ingest(table string, schema *arrow.Schema, batches ...arrow.RecordBatch) error {
	rows, err := array.NewRecordReader(schema, batches)
	require.NoError(c.t, err)
	_, err = c.ExecuteIngest(c.t.Context(), rows, &flightsql.ExecuteIngestOpts{Table: table, TableDefinitionOptions: &flightsql.TableDefinitionOptions{
		IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionCreate, IfExists: flightsql.TableDefinitionOptionsTableExistsOptionReplace,
	}})
	return err
}

func nullNumbers(n int) arrow.RecordBatch {
	column := array.MakeArrayOfNull(memory.DefaultAllocator, arrow.PrimitiveTypes.Int64, n)
	return array.NewRecordBatch(laketest.Schema("1", column.DataType()), []arrow.Array{column}, int64(n))
}

// restCall sends a request to the REST catalog, and returns the answer, which is the error too if it is a refusal.
func restCall(t *testing.T, method, url, body string) (string, error) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode >= http.StatusBadRequest {
		err = errors.New(string(text))
	}
	return string(text), err
}

// nested tries SQL in which what stands between « and » is there n times.
func nested(sql string) func(capped, int) error {
	return func(c capped, n int) error {
		parts := strings.FieldsFunc(sql+" ", func(r rune) bool { return r == '«' || r == '»' })
		for i := 1; i < len(parts); i += 2 {
			parts[i] = strings.Repeat(parts[i], n)
		}
		return c.Err(strings.Join(parts, ""))
	}
}

func listed(sql string) func(capped, int) error {
	return func(c capped, n int) error { return c.Err(laketest.Expand(sql, n)) }
}

// chained tries n definitions, each made from its number and the one before.
func chained(first, link, last string) func(capped, int) error {
	return func(c capped, n int) error {
		sql := []string{first}
		for i := range n {
			sql = append(sql, fmt.Sprintf(link, i+1, i))
		}
		return c.Err(strings.Join(sql, "") + fmt.Sprintf(last, n))
	}
}

const (
	tooDeep      = "limit of 1000"
	tooManyParts = "at most 50000 set operations, joins and CTEs"
)

var statedLimits = []struct {
	name      string
	sizes     []int // One inside the limit, and then those past it.
	complaint string
	try       func(c capped, n int) error
}{
	{"statement", []int{sized(1<<20, 16<<20-30), 16 << 20, 200 << 20}, "16 MiB", nested("SELECT length('«a»') AS n")},
	{"parentheses", []int{990, 1001, 5_000_000}, tooDeep, nested("SELECT «(»1«)»")},
	{"calls", []int{990, 1001, 2_000_000}, tooDeep, nested("SELECT «abs(»1«)»")},
	{"lists", []int{60, 1001, 5_000_000}, tooDeep, nested("SELECT len(«[»1«]»)")},
	{"sums", []int{990, 1001, 24_000, 100_000, 5_000_000}, tooDeep, nested("SELECT 1«+1»")},
	{"negations", []int{990, 1001, 49_000, 3_000_000}, tooDeep, nested("SELECT «NOT »true")},
	{"signs", []int{sized(100, 990), 1001, 49_000, 5_000_000}, tooDeep, nested("SELECT «- »id FROM t")},
	{"casts", []int{990, 1001, 24_000, 3_000_000}, tooDeep, nested("SELECT 1«::INT»")},
	{"methods", []int{990, 1001, 2_000_000}, tooDeep, nested("SELECT (1)«.abs()»")},
	{"case", []int{990, 1001, 500_000}, tooDeep, nested("SELECT «CASE WHEN id = 1 THEN »1« END» FROM t")},
	{"subqueries", []int{300, 1001, 1_000_000}, tooDeep, nested("FROM «(FROM »t«)»")},
	{"scalars", []int{100, 1001, 1_000_000}, tooDeep, nested("SELECT «(SELECT »1«)»")},
	{"unions", []int{500, 50_001, 500_000}, tooManyParts, nested("SELECT 1« UNION SELECT 1»")},
	{"joins", []int{30, 1001, 5000}, tooDeep, chained("FROM (SELECT 1 AS a)", " JOIN (SELECT 1 AS a) t%[1]d USING (a)", " LIMIT %d")},
	{"ctes", []int{100, 1001, 9999}, tooDeep, chained("WITH c0 AS (SELECT 1)", ", c%d AS (FROM c%d)", " FROM c%d")},
	{"ctes side by side", []int{900, 50_001, 500_000}, tooManyParts, listed("WITH {c# AS (SELECT 1)} FROM c0")},
	{"update", []int{900, 1001, 5_000_000}, tooDeep, nested("UPDATE t SET id = id«+0»")},
	{"default", []int{900, 1001, 5_000_000}, tooDeep, nested("CREATE OR REPLACE TABLE d (a INT DEFAULT 1«+1») WITH ('format-version' = '3')")},
	{"argument", []int{900, 1001, 5_000_000}, tooDeep, nested("CALL expire_snapshots('t', retain_last => 1«+1»)")},
	{"filter", []int{900, 1001, 5_000_000}, tooDeep, nested("CALL rewrite_data_files('t', filter => 'id = «(»1«)»')")},
	{"structtype", []int{100, 101, 990, 1_000_000}, "nests deeper than the limit of 100", nested("CREATE OR REPLACE TABLE s (c «STRUCT(a »INT«)»); INSERT INTO s VALUES (NULL); SELECT count(c) FROM s")},
	{"listtype", []int{sized(16, 24), 25, 990, 5_000_000}, "nests deeper than the limit of", nested("CREATE OR REPLACE TABLE l (c INT«[]»); INSERT INTO l VALUES (NULL); SELECT count(c) FROM l")},
	{"casttype", []int{60, 1001, 49_000, 5_000_000}, tooDeep, nested("SELECT NULL::INT«[]» IS NULL")},
	{"arrowtype", []int{60, 65, 990, 20_000}, "nests deeper than the limit of 64", func(c capped, n int) error {
		t := arrow.PrimitiveTypes.Int32
		for range n {
			t = arrow.StructOf(arrow.Field{Name: "a", Type: t, Nullable: true})
		}
		return c.ingest("a", laketest.Schema("c", t))
	}},
	{"resttype", []int{100, 990, 100_000}, "nests deeper than the limit of 310", func(c capped, n int) error {
		var open strings.Builder
		for i := range n {
			fmt.Fprintf(&open, `{"type": "list", "element-id": %d, "element-required": false, "element": `, i+2)
		}
		_, err := restCall(c.t, http.MethodPost, c.HTTP+"/v1/namespaces/main/tables", fmt.Sprintf(
			`{"name": "r%d", "schema": {"type": "struct", "fields": [{"id": 1, "name": "c", "required": false, "type": %s"int"%s}]}}`, n, &open, strings.Repeat("}", n)))
		return err
	}},
	{"views", []int{sized(10, 63), 65, 1000}, "limit of 64", chained("CREATE OR REPLACE VIEW v0 AS FROM t;", "CREATE OR REPLACE VIEW v%d AS FROM v%d;", "FROM v%d")},
	{"doubling", []int{4, 60}, "more than 4096 times", chained("CREATE OR REPLACE VIEW w0 AS FROM t;", "CREATE OR REPLACE VIEW w%d AS FROM w%d UNION ALL FROM w%[2]d;", "FROM w%d")},
	{"doublingconstants", []int{4, 60}, "more than 4096 times", chained("CREATE OR REPLACE VIEW x0 AS SELECT 1;", "CREATE OR REPLACE VIEW x%d AS FROM x%d UNION ALL FROM x%[2]d;", "FROM x%d")},
	{"parameters", []int{1000, 65537, 1_000_000}, "at most 65536 parameters", func(c capped, n int) error {
		_, err := c.Prepare(c.t.Context(), laketest.Expand("FROM t WHERE id IN ({$p#})", n))
		return err
	}},
	{"parameterrows", []int{sized(100, 10_000), 10_001, 10_000_000}, "at most 10000 rows", func(c capped, n int) error {
		prepared, err := c.Prepare(c.t.Context(), "SELECT ?::INT")
		require.NoError(c.t, err)
		prepared.SetParameters(nullNumbers(n))
		_, err = prepared.ExecuteUpdate(c.t.Context())
		return err
	}},
	{"pivot", []int{1000, 100_001, 5_000_000}, "100000", listed("PIVOT (FROM range({n})) ON range USING count(*)")},
	{"message", []int{sized(5, 255) << 20, 257 << 20, 600 << 20}, "268435456", func(c capped, n int) error {
		batch := nullNumbers(n / 65 * 8) // A row takes 65 bits.
		return c.ingest("m", batch.Schema(), batch)
	}},
	{"restbody", []int{sized(1<<20, 64<<20-100), 64 << 20, 500 << 20}, "64 MiB", func(c capped, n int) error {
		_, err := restCall(c.t, http.MethodPost, c.HTTP+"/v1/namespaces", `{"namespace": ["big"]`+strings.Repeat(" ", n)+"}")
		return err
	}},
}

// TestLimitsRefuseUnderCaps goes farthest past each limit only with -full, which gives each its own server.
func TestLimitsRefuseUnderCaps(t *testing.T) {
	var c capped
	for _, limit := range statedLimits {
		t.Run(limit.name, func(sub *testing.T) {
			if c.Process == nil {
				c = serveCapped(t)
				c.Rows("CREATE TABLE t AS SELECT 1 AS id")
			}
			defer func() {
				if *full || sub.Failed() {
					c.Kill()
					c = capped{}
				}
			}()
			for i, n := range limit.sizes[:len(limit.sizes)-sized(1, 0)] {
				before := c.CPU()
				err := limit.try(c, n)
				require.NoError(sub, c.Err("FROM t"), "after %d", n)
				sub.Logf("%d: %v of processor time, peak %.0f MiB", n, c.CPU()-before, c.MiB("VmHWM"))
				if i == 0 {
					assert.NoError(sub, err)
				} else {
					assert.ErrorContains(sub, err, limit.complaint, n)
				}
			}
		})
	}
}
