package charset

import (
	"io"
	"strings"
	"testing"
)

func TestAFaultInTheNamedEncodingDoesNotBecomeText(t *testing.T) {
	for name, c := range map[string]struct{ bytes, want string }{
		"shift_jis":    {"\x93\x8c\x8b\x9e a\xffz", "東京 a\xff\xff\xffz"},
		"windows-1251": {"\xcc\xe8\xf0\x98", "Мир\xff\xff\xff"},
		// The mark decides.
		"latin1": {"\xef\xbb\xbfZoë", "Zoë"},
	} {
		encoding, err := Named(name)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(encoding.Reader(strings.NewReader(c.bytes))); err != nil || string(got) != c.want {
			t.Errorf("%s gives %q and %v, want %q", name, got, err, c.want)
		}
	}
}
