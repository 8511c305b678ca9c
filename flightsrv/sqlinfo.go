package flightsrv

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql/schema_ref"

	"github.com/flightlake/flightlake/internal/base/process"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// bits returns a set of one of the protocol's enums.
func bits(members ...int) (mask int32) {
	for _, member := range members {
		mask |= 1 << member
	}
	return mask
}

// sqlInfo has every id that JDBC asks for, in the type that it expects. It fails on one that is missing or unknown to it.
func sqlInfo(readOnly bool) map[flightsql.SqlInfo]any {
	const caseInsensitive, nullsAtEnd, serializable = int32(1), int32(3), 4
	info := map[flightsql.SqlInfo]any{
		flightsql.SqlInfoFlightSqlServerName:         "flightlake",
		flightsql.SqlInfoFlightSqlServerVersion:      process.Version(),
		flightsql.SqlInfoFlightSqlServerArrowVersion: process.VersionOf("github.com/apache/arrow-go/v18"),
		flightsql.SqlInfoFlightSqlServerReadOnly:     readOnly,
		flightsql.SqlInfoFlightSqlServerTransaction:  int32(flightsql.SqlTransactionSavepoint),

		flightsql.SqlInfoIdentifierCase:       caseInsensitive,
		flightsql.SqlInfoQuotedIdentifierCase: caseInsensitive,
		flightsql.SqlInfoNullOrdering:         nullsAtEnd,
		flightsql.SqlInfoIdentifierQuoteChar:  `"`,
		flightsql.SqlInfoSearchStringEscape:   `\`,
		flightsql.SqlInfoExtraNameChars:       "$",
		flightsql.SqlInfoSchemaTerm:           "schema",
		flightsql.SqlInfoProcedureTerm:        "procedure",
		flightsql.SqlInfoCatalogTerm:          "catalog",

		flightsql.SqlInfoKeywords: strings.Fields(`ANALYZE ANTI APPLY ASOF BRANCH CHANGES COPY EXCLUDE EXPLAIN HISTORY ILIKE LIMIT OFFSET OVERWRITE
			PARTITIONED PIVOT POSITIONAL PURGE QUALIFY RETURNING SCD1 SCD2 SEMI SHOW SNAPSHOT SORTED SUMMARIZE TAG UNPIVOT USE`),
		flightsql.SqlInfoNumericFunctions:  strings.Fields("abs acos asin atan atan2 ceiling cos cot degrees exp floor ln log10 mod pi power radians round sign sin sqrt tan"),
		flightsql.SqlInfoStringFunctions:   strings.Fields("ascii concat lcase left length ltrim repeat replace right rtrim substring ucase"),
		flightsql.SqlInfoSystemFunctions:   strings.Fields("current_catalog current_schema current_user ifnull version"),
		flightsql.SqlInfoDateTimeFunctions: strings.Fields("dayname dayofmonth dayofweek dayofyear hour minute month monthname now quarter second week year"),
		flightsql.SqlInfoSupportsConvert:   map[int32][]int32{},

		flightsql.SqlInfoSupportedGroupBy:                     bits(0, 1),       // Unrelated, and beyond the select list.
		flightsql.SqlInfoSupportedGrammar:                     bits(0, 1),       // ODBC's minimum and core.
		flightsql.SqlInfoANSI92SupportedLevel:                 bits(0),          // Entry.
		flightsql.SqlInfoOuterJoinsSupportLevel:               bits(1, 2),       // Limited and full.
		flightsql.SqlInfoSchemasSupportedActions:              bits(),           // No procedures, indexes or privileges.
		flightsql.SqlInfoCatalogsSupportedActions:             bits(),           // Likewise.
		flightsql.SqlInfoSupportedPositionedCommands:          bits(),           // No cursors.
		flightsql.SqlInfoSupportedSubqueries:                  bits(0, 1, 2, 3), // In comparisons, EXISTS, IN and quantifiers.
		flightsql.SqlInfoSupportedUnions:                      bits(0, 1),       // Distinct and all.
		flightsql.SqlInfoSupportedResultSetTypes:              bits(1),          // Forward only.
		flightsql.SqlInfoSupportedTransactionsIsolationlevels: bits(serializable),

		flightsql.SqlInfoSupportedConcurrenciesForResultSetForwardOnly: bits(1), // Read only.
	}
	for id := flightsql.SqlInfoMaxBinaryLiteralLen; id <= flightsql.SqlInfoMaxUsernameLen; id++ {
		info[id] = int64(0) // No limit.
	}
	info[flightsql.SqlInfoMaxStatementLen], info[flightsql.SqlInfoDefaultTransactionIsolation] = int64(syntax.MaxBytes), int64(8) // JDBC's number for serializable.
	for _, id := range []flightsql.SqlInfo{
		flightsql.SqlInfoFlightSqlServerSql, flightsql.SqlInfoFlightSqlServerCancel, flightsql.SqlInfoFlightSqlServerBulkIngestion,
		flightsql.SqlInfoFlightSqlServerIngestTransactionsSupported, flightsql.SqlInfoDDLSchema, flightsql.SqlInfoDDLTable,
		flightsql.SqlInfoAllTablesAreASelectable, flightsql.SqlInfoSupportsColumnAliasing, flightsql.SqlInfoNullPlusNullIsNull,
		flightsql.SqlInfoSupportsTableCorrelationNames, flightsql.SqlInfoSupportsExpressionsInOrderBy, flightsql.SqlInfoSupportsOrderByUnrelated,
		flightsql.SqlInfoSupportsLikeEscapeClause, flightsql.SqlInfoSupportsNonNullableColumns, flightsql.SqlInfoCatalogAtStart,
		flightsql.SqlInfoCorrelatedSubqueriesSupported, flightsql.SqlInfoMaxRowSizeIncludesBlobs, flightsql.SqlInfoBatchUpdatesSupported,
	} {
		info[id] = true
	}
	for _, id := range []flightsql.SqlInfo{
		flightsql.SqlInfoFlightSqlServerSubstrait, flightsql.SqlInfoDDLCatalog, flightsql.SqlInfoSupportsDifferentTableCorrelationNames,
		flightsql.SqlInfoSupportsIntegrityEnhancementFacility, flightsql.SqlInfoSelectForUpdateSupported, flightsql.SqlInfoStoredProceduresSupported,
		flightsql.SqlInfoDataDefinitionCausesTransactionCommit, flightsql.SqlInfoDataDefinitionsInTransactionsIgnored,
		flightsql.SqlInfoNamedParametersSupported, flightsql.SqlInfoLocatorsUpdateCopy, flightsql.SqlInfoStoredFunctionsUsingCallSyntaxSupported,
		// Only JDBC reads these two. Its commit() and rollback() never reach the server, so DBeaver must not offer them.
		flightsql.SqlInfoTransactionsSupported, flightsql.SqlInfoSavePointsSupported,
	} {
		info[id] = false
	}
	return info
}

type infoIDs []uint32

func (ids infoIDs) GetInfo() []uint32 { return ids }

// DoGetSqlInfo leaves out the ids that it does not know, for one of which arrow-go would fail the whole request.
func (h *handler) DoGetSqlInfo(ctx context.Context, command flightsql.GetSqlInfo) (*arrow.Schema, chunks, error) {
	known := slices.DeleteFunc(slices.Clone(command.GetInfo()), func(id uint32) bool { return h.info[flightsql.SqlInfo(id)] == nil })
	if len(known) == 0 && len(command.GetInfo()) > 0 {
		return h.listing(ctx, schema_ref.SqlInfo)
	}
	return h.BaseServer.DoGetSqlInfo(ctx, infoIDs(known))
}

// xdbcTypes are the types of a table's columns, in the order of their numbers in ODBC and JDBC.
var xdbcTypes = []struct {
	name   string
	number int32
	// The length of a value, and the start of a literal, are nil where none applies.
	size, prefix any
}{
	{"UUID", -11, 36, "'"}, {"BOOLEAN", -7, 1, nil}, {"BIGINT", -5, 19, nil}, {"BLOB", -3, nil, "'"}, {"DECIMAL", 3, 38, nil}, {"INTEGER", 4, 10, nil},
	{"FLOAT", 7, 7, nil}, {"DOUBLE", 8, 15, nil}, {"VARCHAR", 12, nil, "'"}, {"DATE", 91, 10, "DATE '"}, {"TIME", 92, 15, "TIME '"},
	{"TIMESTAMP", 93, 26, "TIMESTAMP '"}, {"TIMESTAMPTZ", 93, 32, "TIMESTAMPTZ '"},
}

func (h *handler) GetFlightInfoXdbcTypeInfo(_ context.Context, _ flightsql.GetXdbcTypeInfo, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	return h.listingInfo(descriptor, schema_ref.XdbcTypeInfo)
}

func (h *handler) DoGetXdbcTypeInfo(ctx context.Context, command flightsql.GetXdbcTypeInfo) (*arrow.Schema, chunks, error) {
	const nullable, searchable, dateTime, firstDateTime = int32(1), int32(3), int32(9), 90
	var rows [][]any
	for _, t := range xdbcTypes {
		if wanted := command.GetDataType(); wanted != nil && *wanted != t.number {
			continue
		}
		var suffix, unsigned, radix, parameters, minScale, maxScale, subcode any
		general := t.number
		if t.prefix != nil {
			suffix = "'"
		} else if t.name != "BOOLEAN" {
			unsigned, radix = false, int32(10)
		}
		if t.name == "DECIMAL" {
			parameters, minScale, maxScale = []string{"precision", "scale"}, int32(0), t.size
		}
		if t.number > firstDateTime {
			general, subcode = dateTime, t.number-firstDateTime
		}
		rows = append(rows, []any{
			t.name, t.number, t.size, t.prefix, suffix, parameters, nullable, t.name == "VARCHAR", searchable,
			unsigned, false, false, t.name, minScale, maxScale, general, subcode, radix, nil,
		})
	}
	return h.listing(ctx, schema_ref.XdbcTypeInfo, rows...)
}
