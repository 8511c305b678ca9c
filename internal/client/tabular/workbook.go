package tabular

import (
	"archive/zip"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// maxWorkbookBytes bounds a workbook's unpacked parts. A full sheet of 50 columns is about as large.
const maxWorkbookBytes = 2 << 30

const workbookPart = "xl/workbook.xml"

// workbook is an open .xlsx file.
type workbook struct {
	*excelize.File
	name    string
	archive *zip.Reader
	// formats has one for each of the cells' styles.
	formats  []numberFormat
	date1904 bool
}

// isOfficeFile tells a document, which is a ZIP archive too, from an archive of files to load.
func isOfficeFile(archive *zip.Reader) bool {
	return slices.ContainsFunc(archive.File, func(member *zip.File) bool { return member.Name == "[Content_Types].xml" || member.Name == "mimetype" })
}

// isOfficeLock is true of the file that Excel keeps beside a workbook that is open.
func isOfficeLock(name string) bool { return strings.HasPrefix(path.Base(name), "~$") }

func notWorkbook(name string) error {
	return fault.Unsupported.Errorf("%s is an office file, but no .xlsx workbook, or it has a password; save it as .xlsx without one, or as CSV", name)
}

// addWorkbook adds one sheet of a workbook to the inputs.
func (f *Files) addWorkbook(ctx context.Context, in *input) (err error) {
	archive, err := zip.OpenReader(in.path)
	if err != nil || !isOfficeFile(&archive.Reader) {
		if err == nil {
			_ = archive.Close() // It was only read.
		}
		return fault.Invalid.Errorf("%s is a ZIP archive or a workbook that is damaged, or an archive inside another", in.name)
	}
	defer archive.Close()
	f.meter.start("reading "+in.name, 0)
	book, err := openWorkbook(ctx, in, &archive.Reader, f.options.Sandbox.tempDir())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, book.Close()) }()
	sheet, err := book.chooseSheet(ctx, f.options.Sheet)
	if err != nil {
		return err
	}
	return f.addSheet(ctx, book, sheet)
}

func openWorkbook(ctx context.Context, in *input, archive *zip.Reader, tempDir string) (*workbook, error) {
	if _, err := fs.Stat(archive, workbookPart); err != nil {
		return nil, notWorkbook(in.name)
	}
	var size uint64
	for _, member := range archive.File { // The ZIP reader fails if a member is larger than it says.
		if size += min(member.UncompressedSize64, maxWorkbookBytes+1); size > maxWorkbookBytes {
			return nil, fault.Exhausted.Errorf("%s unpacks to more than the limit of 2 GiB for a workbook; save the sheet as CSV", in.name)
		}
	}
	book := &workbook{name: in.name, archive: archive}
	for _, member := range archive.File { // excelize overlooks a wrong checksum.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := checkMember(member); err != nil {
			return nil, book.damaged(err)
		}
	}
	var err error
	if book.File, err = excelize.OpenFile(in.path, excelize.Options{RawCellValue: true, TmpDir: tempDir}); err != nil {
		if book.File != nil {
			err = errors.Join(err, book.Close())
		}
		return nil, book.damaged(err)
	}
	properties, err := book.GetWorkbookProps()
	if err != nil {
		return nil, book.damaged(errors.Join(err, book.Close()))
	}
	book.formats, book.date1904 = numberFormats(book.File), properties.Date1904 != nil && *properties.Date1904
	return book, nil
}

func checkMember(member *zip.File) error {
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.CopyN(io.Discard, content, maxWorkbookBytes+1)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (w *workbook) damaged(cause error) error {
	return fault.Invalid.Errorf("%s is a damaged workbook: %s", w.name, cause.Error())
}

// chooseSheet returns the sheet of a name, or without one the only visible sheet that has values.
func (w *workbook) chooseSheet(ctx context.Context, wanted string) (string, error) {
	names := w.GetSheetList()
	if wanted != "" {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), strings.TrimSpace(wanted)) }); i >= 0 {
			return names[i], nil
		}
		return "", fault.Invalid.Errorf("--sheet: %s has no sheet %q, only %.300q", w.name, wanted, names)
	}
	var filled []string
	for _, name := range names {
		if visible, _ := w.GetSheetVisible(name); !visible { // It fails only for a name that is not in the list.
			continue
		}
		for row, err := range w.markup(ctx, name) {
			if err != nil {
				return "", err
			}
			if slices.ContainsFunc(row.cells, cellMarkup.isFilled) {
				filled = append(filled, name)
				break
			}
		}
	}
	switch len(filled) {
	case 0:
		return "", fault.Invalid.Errorf("%s has no visible sheet with values; %w", w.name, advise("name a hidden one with --sheet", sheetChoices(names)...))
	case 1:
		return filled[0], nil
	}
	return "", fault.Invalid.Errorf("%s has the sheets %.300q; %w", w.name, filled, advise("say which with --sheet", sheetChoices(filled)...))
}

// openSheet returns a sheet's XML, which excelize keeps to itself.
func (w *workbook) openSheet(name string) (io.ReadCloser, error) {
	var links struct {
		Relationship []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:",attr"`
		}
	}
	text, err := fs.ReadFile(w.archive, "xl/_rels/workbook.xml.rels")
	if err == nil {
		err = xml.Unmarshal(text, &links)
	}
	if err != nil {
		return nil, err
	}
	for _, sheet := range w.WorkBook.Sheets.Sheet {
		for _, link := range links.Relationship {
			if sheet.Name != name || sheet.ID != link.ID {
				continue
			}
			if absolute, ok := strings.CutPrefix(link.Target, "/"); ok {
				return w.archive.Open(absolute)
			}
			return w.archive.Open(path.Join(path.Dir(workbookPart), link.Target))
		}
	}
	return nil, fmt.Errorf("the sheet %q is missing", name)
}
