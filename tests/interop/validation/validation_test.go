// Package validation runs ADBC's own suite against the server at FLIGHTLAKE_URL. It is a module of
// its own, because the last ADBC release with this driver needs an older arrow-go.
package validation

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/apache/arrow-adbc/go/adbc"
	driver "github.com/apache/arrow-adbc/go/adbc/driver/flightsql"
	"github.com/apache/arrow-adbc/go/adbc/validation"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"github.com/stretchr/testify/suite"
)

func TestSuite(t *testing.T) {
	suite.Run(t, &validation.DatabaseTests{Quirks: quirks{}})
	suite.Run(t, &validation.ConnectionTests{Quirks: quirks{}})
	suite.Run(t, &statementTests{validation.StatementTests{Quirks: quirks{}}})
}

// statementTests gets round two faults of the driver, which its own tests avoid by not ingesting.
type statementTests struct{ validation.StatementTests }

func (s *statementTests) SetupTest() {
	s.StatementTests.SetupTest()
	s.Cnxn = unbindingConnection{Connection: s.Cnxn}
}

// TestSqlIngestCreateAppend expects the rows of two ingests in one batch, and flightlake starts one for each file.
func (s *statementTests) TestSqlIngestCreateAppend() {
	s.Cnxn = unbindingConnection{Connection: s.Cnxn, suffix: " ORDER BY ALL"}
	s.StatementTests.TestSqlIngestCreateAppend()
}

// TestSqlIngestErrors replaces one that asks for a SQLSTATE, which the driver never sets.
func (s *statementTests) TestSqlIngestErrors() {
	rows := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "a", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}, nil),
		[]arrow.Array{array.NewInt64Builder(memory.DefaultAllocator).NewArray()}, 0)
	ingest := func(mode string) adbc.Status {
		failure, _ := errors.AsType[adbc.Error](update(s.Cnxn, func(statement adbc.Statement) error {
			return errors.Join(statement.SetOption(adbc.OptionKeyIngestTargetTable, "bulk_ingest"),
				statement.SetOption(adbc.OptionKeyIngestMode, mode), statement.Bind(context.Background(), rows))
		}))
		return failure.Code
	}
	s.Equal(adbc.StatusNotFound, ingest(adbc.OptionValueIngestModeAppend))
	s.Equal(adbc.StatusOK, ingest(adbc.OptionValueIngestModeCreate))
	s.Equal(adbc.StatusAlreadyExists, ingest(adbc.OptionValueIngestModeCreate))
}

type unbindingConnection struct {
	adbc.Connection
	suffix string // For each SELECT.
}

func (c unbindingConnection) NewStatement() (adbc.Statement, error) {
	statement, err := c.Connection.NewStatement()
	return unbindingStatement{statement, statement.(adbc.StatementExecuteSchema), c.suffix}, err
}

// unbindingStatement forgets an ingest's rows when it gets a query. The driver would keep them, and refuse that.
type unbindingStatement struct {
	adbc.Statement
	adbc.StatementExecuteSchema
	suffix string
}

func (s unbindingStatement) SetSqlQuery(query string) error {
	if strings.HasPrefix(query, "SELECT") {
		query += s.suffix
	}
	return errors.Join(s.Statement.SetSqlQuery(query), s.Bind(context.Background(), nil))
}

type quirks struct{}

func (q quirks) SetupDriver(t *testing.T) adbc.Driver {
	require.NoError(t, q.with(func(conn adbc.Connection) error {
		return errors.Join(q.DropTable(conn, "bulk_ingest"), q.DropTable(conn, "sample_test"))
	}))
	return driver.NewDriver(q.Alloc())
}

func (q quirks) with(use func(adbc.Connection) error) error {
	db, err := driver.NewDriver(q.Alloc()).NewDatabase(q.DatabaseOptions())
	if err != nil {
		return err
	}
	conn, err := db.Open(context.Background())
	if err != nil {
		return err
	}
	return errors.Join(use(conn), conn.Close(), db.Close())
}

func update(conn adbc.Connection, prepare func(adbc.Statement) error) error {
	statement, err := conn.NewStatement()
	if err != nil {
		return err
	}
	if err = prepare(statement); err == nil {
		_, err = statement.ExecuteUpdate(context.Background())
	}
	return errors.Join(err, statement.Close())
}

func (q quirks) CreateSampleTable(name string, rows arrow.RecordBatch) error {
	return q.with(func(conn adbc.Connection) error {
		return update(conn, func(s adbc.Statement) error {
			return errors.Join(s.SetOption(adbc.OptionKeyIngestTargetTable, name), s.Bind(context.Background(), rows))
		})
	})
}

func (quirks) DropTable(conn adbc.Connection, name string) error {
	return update(conn, func(s adbc.Statement) error { return s.SetSqlQuery(`DROP TABLE IF EXISTS "` + name + `"`) })
}

func (quirks) SampleTableSchemaMetadata(table string, t arrow.DataType) arrow.Metadata {
	name := map[arrow.Type]string{arrow.INT64: "BIGINT", arrow.STRING: "VARCHAR"}[t.ID()]
	return flightsql.NewColumnMetadataBuilder().CatalogName("lake").SchemaName("main").TableName(table).TypeName(name).Metadata()
}

func (quirks) GetMetadata(code adbc.InfoCode) any {
	return map[adbc.InfoCode]any{
		adbc.InfoDriverName: "ADBC Flight SQL Driver - Go", adbc.InfoDriverADBCVersion: adbc.AdbcVersion1_1_0,
		adbc.InfoDriverVersion: linked("github.com/apache/arrow-adbc/go/adbc"), adbc.InfoDriverArrowVersion: linked("github.com/apache/arrow-go/v18"),
		adbc.InfoVendorName: "flightlake", adbc.InfoVendorVersion: os.Getenv("SERVER_VERSION"), adbc.InfoVendorArrowVersion: os.Getenv("SERVER_ARROW_VERSION"),
	}[code]
}

func linked(module string) string {
	build, _ := debug.ReadBuildInfo()
	for _, dependency := range build.Deps {
		if dependency.Path == module {
			return dependency.Version
		}
	}
	return "(unknown or development build)"
}

func (quirks) DatabaseOptions() map[string]string {
	return map[string]string{adbc.OptionKeyURI: os.Getenv("FLIGHTLAKE_URL")}
}

func (quirks) TearDownDriver(*testing.T, adbc.Driver)      {}
func (quirks) Alloc() memory.Allocator                     { return memory.DefaultAllocator }
func (quirks) BindParameter(int) string                    { return "?" }
func (quirks) Catalog() string                             { return "lake" }
func (quirks) DBSchema() string                            { return "main" }
func (quirks) SupportsBulkIngest(string) bool              { return true }
func (quirks) SupportsConcurrentStatements() bool          { return true }
func (quirks) SupportsCurrentCatalogSchema() bool          { return true }
func (quirks) SupportsDynamicParameterBinding() bool       { return true }
func (quirks) SupportsErrorIngestIncompatibleSchema() bool { return true }
func (quirks) SupportsExecuteSchema() bool                 { return true }
func (quirks) SupportsGetParameterSchema() bool            { return true }
func (quirks) SupportsGetSetOptions() bool                 { return true }
func (quirks) SupportsPartitionedData() bool               { return true }
func (quirks) SupportsStatistics() bool                    { return false } // The driver has none.
func (quirks) SupportsTransactions() bool                  { return true }
