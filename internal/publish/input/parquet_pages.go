package input

import (
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/format"
)

// sparingCodec takes no bytes for no values. Spark writes a page of nulls so, though it marks the page as compressed.
type sparingCodec struct{ compress.Codec }

func (c sparingCodec) Decode(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return c.Codec.Decode(dst, src)
}

func sparingCodecs() (codecs []compress.Codec) {
	for _, code := range []format.CompressionCodec{format.Snappy, format.Gzip, format.Brotli, format.Zstd, format.Lz4, format.Lz4Raw} {
		codecs = append(codecs, sparingCodec{parquet.LookupCompressionCodec(code)})
	}
	return codecs
}

// checkPages finds damage before any row is published. It is also the only check of a dictionary's checksum, which the
// library skips when it reads by rows.
func (t *parquetTable) checkPages() error {
	for _, group := range t.content.RowGroups() {
		for _, chunk := range group.ColumnChunks() {
			if err := t.checkChunk(chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *parquetTable) checkChunk(chunk parquet.ColumnChunk) error {
	pages := chunk.Pages()
	defer pages.Close()
	for t.file.cancelled() == nil {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return damaged(err)
		}
		parquet.Release(page)
	}
	return t.file.cancelled()
}
