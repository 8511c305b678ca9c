package delta

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// This file takes actions to Arrow rows and back by their JSON tags, so that a checkpoint and a
// commit cannot come to differ about a field.

// member is a field of a Go struct.
type member struct {
	name     string
	index    []int
	t        reflect.Type
	optional bool
}

func members(t reflect.Type) (all []member) {
	for _, field := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			all = append(all, member{name, field.Index, field.Type, options != ""})
		}
	}
	return all
}

func arrowType(t reflect.Type) arrow.DataType {
	switch t.Kind() {
	case reflect.Pointer:
		return arrowType(t.Elem())
	case reflect.Struct:
		var fields []arrow.Field
		for _, m := range members(t) {
			fields = append(fields, arrow.Field{Name: m.name, Type: arrowType(m.t), Nullable: m.optional})
		}
		return arrow.StructOf(fields...)
	case reflect.Map:
		return arrow.MapOf(arrow.BinaryTypes.String, arrow.BinaryTypes.String)
	case reflect.Slice:
		return arrow.ListOfField(arrow.Field{Name: "element", Type: arrow.BinaryTypes.String})
	case reflect.Bool:
		return arrow.FixedWidthTypes.Boolean
	case reflect.Int32:
		return arrow.PrimitiveTypes.Int32
	case reflect.Int64:
		return arrow.PrimitiveTypes.Int64
	}
	return arrow.BinaryTypes.String
}

// encoder returns what appends a value to a builder of its arrowType.
func encoder(builder array.Builder, t reflect.Type, optional bool) func(reflect.Value) {
	if optional || t.Kind() == reflect.Pointer {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		encode := encoder(builder, t, false)
		return func(v reflect.Value) {
			if v.IsZero() {
				builder.AppendNull()
			} else {
				encode(reflect.Indirect(v))
			}
		}
	}
	switch b := builder.(type) {
	case *array.StructBuilder:
		fields := members(t)
		encoders := make([]func(reflect.Value), len(fields))
		for i, m := range fields {
			encoders[i] = encoder(b.FieldBuilder(i), m.t, m.optional)
		}
		return func(v reflect.Value) {
			b.Append(true)
			for i, m := range fields {
				encoders[i](v.FieldByIndex(m.index))
			}
		}
	case *array.MapBuilder:
		item := encoder(b.ItemBuilder(), t.Elem(), false)
		return func(v reflect.Value) {
			b.Append(true)
			for key, value := range v.Seq2() {
				b.KeyBuilder().(*array.StringBuilder).Append(key.String())
				item(value)
			}
		}
	case *array.ListBuilder:
		return func(v reflect.Value) {
			b.Append(true)
			b.ValueBuilder().(*array.StringBuilder).AppendValues(v.Interface().([]string), nil)
		}
	case *array.BooleanBuilder:
		return func(v reflect.Value) { b.Append(v.Bool()) }
	case *array.Int32Builder:
		return func(v reflect.Value) { b.Append(int32(v.Int())) }
	case *array.Int64Builder:
		return func(v reflect.Value) { b.Append(v.Int()) }
	}
	return func(v reflect.Value) { builder.(*array.StringBuilder).Append(v.String()) }
}

// decoder returns what sets a value from a row of a column. It leaves alone a field that is missing
// or NULL, and panics on one of another type.
func decoder(column arrow.Array, t reflect.Type) func(row int, to reflect.Value) {
	decode := valueDecoder(column, t)
	return func(row int, to reflect.Value) {
		if column.IsValid(row) {
			decode(row, to)
		}
	}
}

func valueDecoder(column arrow.Array, t reflect.Type) func(row int, to reflect.Value) {
	if t.Kind() == reflect.Pointer {
		decode := valueDecoder(column, t.Elem())
		return func(row int, to reflect.Value) {
			to.Set(reflect.New(t.Elem()))
			decode(row, to.Elem())
		}
	}
	switch c := column.(type) {
	case *array.Struct:
		var decoders []func(int, reflect.Value)
		for _, m := range members(t) {
			if i, ok := c.DataType().(*arrow.StructType).FieldIdx(m.name); ok {
				decode := decoder(c.Field(i), m.t)
				decoders = append(decoders, func(row int, to reflect.Value) { decode(row, to.FieldByIndex(m.index)) })
			}
		}
		return func(row int, to reflect.Value) {
			for _, decode := range decoders {
				decode(row, to)
			}
		}
	case *array.Map:
		decodeKey, decodeItem := decoder(c.Keys(), t.Key()), decoder(c.Items(), t.Elem())
		return func(row int, to reflect.Value) {
			to.Set(reflect.MakeMap(t))
			for i, end := c.ValueOffsets(row); i < end; i++ {
				key, item := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
				decodeKey(int(i), key)
				decodeItem(int(i), item)
				to.SetMapIndex(key, item)
			}
		}
	case array.ListLike:
		decode := decoder(c.ListValues(), t.Elem())
		return func(row int, to reflect.Value) {
			start, end := c.ValueOffsets(row)
			to.Set(reflect.MakeSlice(t, int(end-start), int(end-start)))
			for i := range to.Len() {
				decode(int(start)+i, to.Index(i))
			}
		}
	case *array.Boolean:
		return func(row int, to reflect.Value) { to.SetBool(c.Value(row)) }
	case *array.Int32:
		return func(row int, to reflect.Value) { to.SetInt(int64(c.Value(row))) }
	case *array.Int64:
		return func(row int, to reflect.Value) { to.SetInt(c.Value(row)) }
	case interface{ Value(int) string }:
		return func(row int, to reflect.Value) { to.SetString(strings.Clone(c.Value(row))) }
	case interface{ Value(int) []byte }:
		return func(row int, to reflect.Value) { to.SetString(string(c.Value(row))) }
	case *array.Null:
		return func(int, reflect.Value) {}
	}
	return func(int, reflect.Value) { panic(fmt.Sprint("a field has the type ", column.DataType())) }
}
