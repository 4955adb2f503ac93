// Package table reads the CSV files of public traces, compressed or not.
package table

import (
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Row is one line of a table. Its first fault ends the reading.
type Row struct {
	header, cells []string
	Err           error
}

// Has reports whether the table has a column.
func (r *Row) Has(column string) bool { return slices.Contains(r.header, column) }

// Text returns one cell.
func (r *Row) Text(column string) string {
	i := slices.Index(r.header, column)
	if i < 0 {
		r.Err = fmt.Errorf("there is no column %q", column)
		return ""
	}
	return r.cells[i]
}

// Number returns one cell as a number.
func (r *Row) Number(column string) float64 {
	number, err := strconv.ParseFloat(r.Text(column), 64)
	if err != nil && r.Err == nil {
		r.Err = fmt.Errorf("%s: %w", column, err)
	}
	return number
}

// Read visits each line after the header.
func Read(path string, visit func(*Row)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	lines, err := csv.NewReader(text).ReadAll()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for i := 1; i < len(lines); i++ {
		r := Row{header: lines[0], cells: lines[i]}
		if visit(&r); r.Err != nil {
			return fmt.Errorf("%s:%d: %w", path, i+1, r.Err)
		}
	}
	return nil
}
