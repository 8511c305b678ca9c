package scanplan

import (
	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
)

// deleteIndex finds the delete files that apply to a data file, by the rules of Iceberg's spec.
type deleteIndex struct {
	byDataFile  map[string][]DeleteFile
	byPartition map[string][]DeleteFile
	global      []DeleteFile
}

func (x *deleteIndex) add(file DeleteFile, unpartitioned bool) {
	if x.byDataFile == nil {
		x.byDataFile, x.byPartition = map[string][]DeleteFile{}, map[string][]DeleteFile{}
	}
	switch {
	case file.DataFile != "":
		x.byDataFile[file.DataFile] = append(x.byDataFile[file.DataFile], file)
	case file.EqualityFields != nil && unpartitioned:
		x.global = append(x.global, file)
	default:
		key := types.PartitionKey(file.SpecID, file.Partition)
		x.byPartition[key] = append(x.byPartition[key], file)
	}
}

func (x *deleteIndex) find(data Content) []DeleteFile {
	if x.byDataFile == nil {
		return nil
	}
	candidates := [][]DeleteFile{x.byDataFile[data.Path], x.global}
	if len(x.byPartition) > 0 {
		candidates = append(candidates, x.byPartition[types.PartitionKey(data.SpecID, data.Partition)])
	}
	var positions, equalities, vectors []DeleteFile
	for _, files := range candidates {
		for _, file := range files {
			switch {
			case file.SequenceNumber < data.SequenceNumber:
			case file.Format == iceberg.PuffinFile:
				vectors = append(vectors, file)
			case file.EqualityFields == nil:
				positions = append(positions, file)
			case file.SequenceNumber > data.SequenceNumber: // It spares the rows of its own commit.
				equalities = append(equalities, file)
			}
		}
	}
	if len(vectors) > 0 {
		positions = vectors // A vector includes all earlier position deletes.
	}
	return append(positions, equalities...)
}
