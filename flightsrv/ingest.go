package flightsrv

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/fault"
)

const headerPrefix = "flightlake-"

// upload is a client's stream, with errors that say that it was the upload which failed.
type upload struct {
	flight.MessageReader
	from *incoming
}

// Interrupt is called by the engine when it no longer wants the rows.
func (u upload) Interrupt() { u.from.interrupt() }

func (u upload) Err() error {
	err := u.MessageReader.Err()
	if err == nil {
		return nil
	}
	if code := status.Code(err); code != codes.Unknown {
		return status.Errorf(code, "the upload broke off, and nothing was written: %v", err)
	}
	if errors.Is(err, context.Canceled) {
		return err
	}
	return cmp.Or(fault.KindOf(err), fault.Invalid).Errorf("the upload broke off, and nothing was written: %w", err)
}

// uploaded returns the rows of a DoPut, or nil if it has no columns.
func uploaded(ctx context.Context, reader flight.MessageReader) (_ array.RecordReader, err error) {
	defer refusePanic(&err) // arrow-go guards its reading of batches, but not that of a schema.
	rows := upload{reader, ctx.Value(incomingKey{}).(*incoming)}
	if schema := rows.Schema(); schema == nil || schema.NumFields() == 0 {
		return nil, rows.Err()
	}
	return rows, nil
}

func (h *handler) DoPutCommandStatementIngest(ctx context.Context, command flightsql.StatementIngest, reader flight.MessageReader) (int64, error) {
	s, err := joined(ctx, command.GetTransactionId())
	if err != nil {
		return 0, err
	}
	if err := cmp.Or(s.checkIngest(ctx, command.GetTransactionId()), checkCatalog(command.GetCatalog())); err != nil {
		return 0, err
	}
	ingest := engine.Ingest{Schema: command.GetSchema(), Table: command.GetTable(), Temporary: command.GetTemporary()}
	if ingest.Mode, err = ingestMode(command.GetTableDefinitionOptions()); err != nil {
		return 0, err
	}
	options, err := headerOptions(ctx, ingest)
	if err != nil {
		return 0, err
	}
	maps.Copy(options, command.GetOptions())
	if ingest.Mode, err = takeOverwrite(options, ingest.Mode); err != nil {
		return 0, err
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if err := ingest.Options.Set(name, options[name]); err != nil {
			return 0, err
		}
	}
	rows, err := uploaded(ctx, reader)
	if err != nil {
		return 0, err
	}
	result, err := s.Ingest(ctx, ingest, rows)
	return result.RowsAffected(), err
}

func ingestMode(options *flightsql.TableDefinitionOptions) (engine.IngestMode, error) {
	create := options.GetIfNotExist() == flightsql.TableDefinitionOptionsTableNotExistOptionCreate
	switch exists := options.GetIfExists(); {
	case exists == flightsql.TableDefinitionOptionsTableExistsOptionAppend && create:
		return engine.CreateOrAppend, nil
	case exists == flightsql.TableDefinitionOptionsTableExistsOptionAppend:
		return engine.Append, nil
	case exists == flightsql.TableDefinitionOptionsTableExistsOptionReplace && create:
		return engine.Replace, nil
	case exists == flightsql.TableDefinitionOptionsTableExistsOptionReplace:
		return engine.ReplaceExisting, nil
	case create:
		return engine.Create, nil
	}
	return 0, status.Error(codes.InvalidArgument, "an ingest must be allowed to create its table, append to it or replace it")
}

// OverwriteOption is set to true, on an ingest in the mode create_append, to ask for engine.Overwrite. Flight SQL has no
// such mode: its replace defines the table anew.
const OverwriteOption = "overwrite"

// takeOverwrite removes OverwriteOption from options, and returns the mode that results.
func takeOverwrite(options map[string]string, mode engine.IngestMode) (engine.IngestMode, error) {
	text := cmp.Or(options[OverwriteOption], "false")
	delete(options, OverwriteOption)
	switch overwrite, err := strconv.ParseBool(text); {
	case err != nil:
		return mode, status.Errorf(codes.InvalidArgument, "option %s: %q is not true or false", OverwriteOption, text)
	case !overwrite:
		return mode, nil
	case mode != engine.CreateOrAppend:
		return mode, status.Errorf(codes.InvalidArgument, "option %s needs the mode create_append", OverwriteOption)
	}
	return engine.Overwrite, nil
}

// headerOptions reads options from a call's headers, which is the only way that ADBC can send any.
// Headers stay on a cursor, so they must name the table they are meant for.
func headerOptions(ctx context.Context, ingest engine.Ingest) (map[string]string, error) {
	options := map[string]string{}
	headers, _ := metadata.FromIncomingContext(ctx)
	for header, values := range headers {
		// A header that is set again is repeated, and an empty value takes it back.
		if name, ours := strings.CutPrefix(header, headerPrefix); ours && values[len(values)-1] != "" {
			name = strings.TrimSuffix(name, "-bin") // gRPC's form for a value that is not ASCII.
			options[strings.ReplaceAll(name, "-", "_")] = values[len(values)-1]
		}
	}
	target := options["target"]
	delete(options, "target")
	if len(options) == 0 {
		return options, nil
	}
	current := sessionOf(ctx).CurrentSchema()
	schema := cmp.Or(ingest.Schema, current)
	if ingest.Temporary {
		schema, current = engine.TempSchema, engine.TempSchema
	}
	full := schema + "." + ingest.Table
	if !strings.EqualFold(target, full) && !strings.EqualFold(target, engine.CatalogName+"."+full) && !strings.EqualFold(current+"."+target, full) {
		return nil, status.Errorf(codes.InvalidArgument,
			"the call has %s* headers, but %[1]starget is %q and the ingest is into %s; set it, or use a new cursor", headerPrefix, target, full)
	}
	if ingest.Mode != engine.Append && ingest.Mode != engine.CreateOrAppend {
		return nil, status.Errorf(codes.InvalidArgument, "an ingest with %s* headers needs the mode append or create_append", headerPrefix)
	}
	return options, nil
}
