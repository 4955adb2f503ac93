package config

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Limits on the size of input. Anything beyond one is refused before it takes memory.
const (
	MaxFileBytes    = 32 << 20
	MaxCSVBytes     = 256 << 20
	MaxRequestBytes = 4 << 20
	MaxNodes        = 100_000
	MaxCardsPerNode = 1024
	MaxCards        = 2_000_000
	MaxJobs         = 2_000_000
	MaxArraySize    = 100_000
	// maxAliased is how many values aliases may add to those that are written out.
	maxAliased = 2_000_000
	maxNesting = 100
)

// readFile reads at most one byte more than limit, so that an endless file is refused too.
func readFile(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, int64(limit)+1))
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if err != nil {
		return nil, Faults{Position{File: path}.Fault("cannot be read: %v", err)}
	}
	return data, nil
}

// plainText returns data as UTF-8 with no byte-order mark, and with lines that end in \n.
func plainText(name string, data []byte, limit int) ([]byte, error) {
	fault := func(offset int, format string, args ...any) error {
		at := Position{File: name}
		if offset >= 0 {
			at.Line = 1 + bytes.Count(data[:offset], []byte("\n"))
		}
		return Faults{at.Fault(format, args...)}
	}
	switch {
	case len(data) > limit:
		return nil, fault(-1, "the input is larger than the limit of %d MiB", limit>>20)
	case bytes.HasPrefix(data, []byte("PK\x03\x04")), bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")):
		return nil, fault(-1, "this is a workbook or an archive, not text; save or unpack it as text")
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		return nil, fault(-1, "this is compressed; unpack it with gunzip first")
	}
	if order, ok := utf16Order(data); ok {
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 == 1 {
			return nil, fault(-1, "this UTF-16 text is cut short; save it again as UTF-8")
		}
		data = decoded
	}
	data = bytes.TrimSuffix(bytes.TrimLeft(data, "\ufeff"), []byte("\x1a"))
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		return data, nil
	}
	offset := 0
	for {
		r, size := utf8.DecodeRune(data[offset:])
		if r == 0 || (r == utf8.RuneError && size <= 1) {
			return nil, fault(offset, "byte 0x%02X is not UTF-8 or UTF-16 text; save the file as UTF-8", data[offset])
		}
		offset += size
	}
}

// utf16Order knows UTF-16 by its mark, or by the zero byte of a first character that is ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return unicode.BigEndian, false
}
