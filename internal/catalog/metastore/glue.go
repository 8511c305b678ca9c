package metastore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	gluetypes "github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/storage"
	"github.com/flightlake/flightlake/internal/storage/awsconfig"
)

const (
	glueNotFound   = "EntityNotFoundException"
	maxGlueComment = 255
)

// glueClient is the SDK's client without its methods. The linker keeps every exported method of a type that
// reflection can reach, and Glue has hundreds. So no field or interface holds a glue.Client, not even a paginator's.
type glueClient glue.Client

type glueRegistry struct {
	client *glueClient
	id     *string
}

func (g *glueRegistry) api() *glue.Client { return (*glue.Client)(g.client) }

// OpenGlue connects to the AWS Glue Data Catalog.
func OpenGlue(ctx context.Context, properties map[string]string, warehouse string, store storage.Store) (catalog.Lake, error) {
	config, done, err := awsconfig.Properties{Service: "glue", All: properties}.Load(ctx)
	if err != nil {
		return nil, err
	}
	g := &glueRegistry{client: (*glueClient)(glue.NewFromConfig(config))}
	if id := properties["glue.id"]; id != "" {
		g.id = &id
	}
	return catalog.OverRegistry(g, catalog.Abilities{Name: "Glue"}, warehouse, store, done), nil
}

func codeOf(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

func readFailure(err error) error {
	if err == nil || codeOf(err) == glueNotFound {
		return nil
	}
	return fault.Unavailable.Errorf("read the Glue catalog: %w", err)
}

// once turns off the SDK's retry, which could meet its own first attempt and report that as a conflict.
func once(o *glue.Options) { o.Retryer = aws.NopRetryer{} }

// changeFailure leaves without a class what may have happened.
func changeFailure(_ any, err error) error {
	answer, answered := errors.AsType[*smithyhttp.ResponseError](err)
	failed, _ := errors.AsType[*net.OpError](err)
	switch code := codeOf(err); {
	case code == "ConcurrentModificationException", code == "VersionMismatchException", code == "AlreadyExistsException", code == glueNotFound, code == "ThrottlingException":
		return errChanged
	case code == "AccessDeniedException":
		return fault.Denied.Errorf("%w", err)
	case failed != nil && failed.Op == "dial":
		return fault.Unavailable.Errorf("%w", err)
	case answered && answer.HTTPStatusCode()/100 == http.StatusBadRequest/100 && code != "OperationTimeoutException" && code != "InternalServiceException":
		return fault.Invalid.Errorf("%w", err)
	}
	return err
}

func (g *glueRegistry) Schemas(ctx context.Context) (names []string, err error) {
	for input, more := (&glue.GetDatabasesInput{CatalogId: g.id}), true; more; {
		page, err := g.api().GetDatabases(ctx, input)
		if err != nil {
			return nil, fault.Unavailable.Errorf("read the Glue catalog: %w", err)
		}
		for _, database := range page.DatabaseList {
			names = append(names, aws.ToString(database.Name))
		}
		input.NextToken, more = page.NextToken, aws.ToString(page.NextToken) != ""
	}
	return names, nil
}

func (g *glueRegistry) CreateSchema(ctx context.Context, name string) error {
	return changeFailure(g.api().CreateDatabase(ctx, &glue.CreateDatabaseInput{CatalogId: g.id, DatabaseInput: &gluetypes.DatabaseInput{Name: new(strings.ToLower(name))}}, once))
}

// DropSchema looks first, since Glue would drop the tables too, also those that are not Iceberg's.
func (g *glueRegistry) DropSchema(ctx context.Context, name string) error {
	all, err := g.list(ctx, name)
	if err != nil {
		return err
	} else if len(all) > 0 {
		return fault.Invalid.Errorf("schema %s still has the table %s", name, aws.ToString(all[0].Name))
	}
	return changeFailure(g.api().DeleteDatabase(ctx, &glue.DeleteDatabaseInput{CatalogId: g.id, Name: &name}, once))
}

func (g *glueRegistry) list(ctx context.Context, schema string) (all []gluetypes.Table, err error) {
	for input, more := (&glue.GetTablesInput{CatalogId: g.id, DatabaseName: &schema}), true; more; {
		page, err := g.api().GetTables(ctx, input)
		if err != nil {
			return nil, readFailure(err)
		}
		all = append(all, page.TableList...)
		input.NextToken, more = page.NextToken, aws.ToString(page.NextToken) != ""
	}
	return all, nil
}

func (g *glueRegistry) Tables(ctx context.Context, schema string) (map[string]bool, error) {
	all, err := g.list(ctx, schema)
	tables := map[string]bool{}
	for _, t := range all {
		if isView, isIceberg := kindOf(t.Parameters); isIceberg {
			tables[aws.ToString(t.Name)] = isView
		}
	}
	return tables, err
}

func (g *glueRegistry) get(ctx context.Context, schema, name string) (*gluetypes.Table, error) {
	output, err := g.api().GetTable(ctx, &glue.GetTableInput{CatalogId: g.id, DatabaseName: &schema, Name: new(strings.ToLower(name))})
	if err != nil {
		return nil, readFailure(err)
	}
	return output.Table, nil
}

func (g *glueRegistry) Lookup(ctx context.Context, schema, name string) (string, error) {
	t, err := g.get(ctx, schema, name)
	if t == nil {
		return "", err
	}
	return locationOf(name, aws.ToString(t.Name), t.Parameters)
}

// expect returns an entry's table, which must still be at From.
func (g *glueRegistry) expect(ctx context.Context, entry catalog.Entry) (*gluetypes.Table, error) {
	t, err := g.get(ctx, entry.Schema, entry.Name)
	switch {
	case err != nil:
		return nil, err
	case t == nil || t.Parameters[locationKey] != entry.From:
		return nil, errChanged
	case aws.ToString(t.VersionId) == "":
		return nil, fault.Unsupported.Errorf("Glue gives table %s no version, so a commit to it could overwrite another", entry.Name)
	}
	return t, nil
}

func (g *glueRegistry) Swap(ctx context.Context, entry catalog.Entry) error {
	if entry.From == "" {
		return g.create(ctx, entry.Schema, describe(entry, &gluetypes.Table{}))
	}
	t, err := g.expect(ctx, entry)
	switch {
	case err != nil:
		return err
	case entry.To == "":
		return g.delete(ctx, entry.Schema, entry.Name)
	}
	return g.update(ctx, t, describe(entry, t))
}

func (g *glueRegistry) create(ctx context.Context, schema string, input *gluetypes.TableInput) error {
	return changeFailure(g.api().CreateTable(ctx, &glue.CreateTableInput{CatalogId: g.id, DatabaseName: &schema, TableInput: input}, once))
}

func (g *glueRegistry) update(ctx context.Context, t *gluetypes.Table, input *gluetypes.TableInput) error {
	return changeFailure(g.api().UpdateTable(ctx, &glue.UpdateTableInput{
		CatalogId: g.id, DatabaseName: t.DatabaseName, TableInput: input, VersionId: t.VersionId, SkipArchive: new(true),
	}, once))
}

func (g *glueRegistry) delete(ctx context.Context, schema, name string) error {
	return changeFailure(g.api().DeleteTable(ctx, &glue.DeleteTableInput{CatalogId: g.id, DatabaseName: &schema, Name: new(strings.ToLower(name))}, once))
}

// Rename takes three calls, since Glue has none for it. The second makes the old entry no table, so
// that a commit to it fails and is not lost. At every point one of the names has the table.
func (g *glueRegistry) Rename(ctx context.Context, entry catalog.Entry, toSchema, toName string) error {
	t, err := g.expect(ctx, entry)
	if err != nil {
		return err
	}
	if err := g.create(ctx, toSchema, inputOf(toName, t)); err != nil {
		return err
	}
	retired := inputOf(entry.Name, t)
	retired.Parameters = map[string]string{"renamed_to": toSchema + "." + toName}
	if err = g.update(ctx, t, retired); fault.KindOf(err) != "" {
		if undoErr := g.delete(ctx, toSchema, toName); undoErr == nil {
			return err
		}
	} else if err == nil {
		err = g.delete(ctx, entry.Schema, entry.Name)
	}
	if err != nil {
		return fmt.Errorf("the rename stopped halfway, and Glue may have both %s.%s and %s.%s: %s", entry.Schema, entry.Name, toSchema, toName, err.Error())
	}
	return nil
}

func inputOf(name string, t *gluetypes.Table) *gluetypes.TableInput {
	return &gluetypes.TableInput{
		Name: new(strings.ToLower(name)), TableType: new(external), Parameters: t.Parameters, StorageDescriptor: t.StorageDescriptor, Description: t.Description, Owner: t.Owner,
	}
}

func describe(entry catalog.Entry, earlier *gluetypes.Table) *gluetypes.TableInput {
	input, comments := inputOf(entry.Name, earlier), map[string]*string{}
	if earlier.StorageDescriptor != nil {
		for _, column := range earlier.StorageDescriptor.Columns {
			comments[aws.ToString(column.Name)] = column.Comment
		}
	}
	location, fields := shapeOf(entry)
	input.Parameters, input.StorageDescriptor = parametersFor(entry, earlier.Parameters), &gluetypes.StorageDescriptor{Location: &location}
	for _, field := range fields {
		column := gluetypes.Column{Name: &field.Name, Type: new(hiveType(field.Type)), Comment: comments[strings.ToLower(field.Name)], Parameters: map[string]string{
			"iceberg.field.id": strconv.Itoa(field.ID), "iceberg.field.optional": strconv.FormatBool(!field.Required), "iceberg.field.current": "true",
		}}
		if field.Doc != "" {
			column.Comment = new(fmt.Sprintf("%.*s", maxGlueComment, strings.Join(strings.Fields(field.Doc), " ")))
		}
		input.StorageDescriptor.Columns = append(input.StorageDescriptor.Columns, column)
	}
	return input
}
