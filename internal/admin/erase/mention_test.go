package erase

import "testing"

func TestAMessageContainsAValueThatStandsByItselfHoweverItIsEscaped(t *testing.T) {
	for _, c := range []struct {
		message, value string
		want           bool
	}{
		{`{"customer":"c17"}`, "c17", true},
		{`{"customer":"c170","other":"xc17"}`, "c17", false},
		{`{"id":142,"customer":42}`, "42", true},
		{`{"id":142,"amount":421}`, "42", false},
		{`{"amount":42,"total":19.42,"at":"10:42:00","old_customer":42}`, "42", false},
		{`{"customer": "42", broken`, "42", true},
		{`{"customer":42.5}`, "42", false},
		{`{"email":"jo.ann@example.com"}`, "ann@example.com", false},
		{`{"note":"write to ann@example.com."}`, "ann@example.com", true},
		{`{"id":"0B9F6C1E-5D0A-4A3C-9D57-3F1F2F0C8A41"}`, "0b9f6c1e-5d0a-4a3c-9d57-3f1f2f0c8a41", true},
		{`c17,"broken`, "c17", true},
		{`{"name":"Ren\u00e9e"}`, "Renée", true},
		{`{"name":"Ren\u00e9es"}`, "Renée", false},
		{`{"name":"O\"Neil", "broken`, `O"Neil`, true},
		{`{"inner":"{\"path\":\"a\\/b\"}"}`, "a/b", true},
		{"\x0a\x03c172\x01x", "c17", true},
		{"Ren\xe9e c17", "c18", false},
	} {
		if got := newMention([]string{c.value}, []string{"customer"}).isIn([]byte(c.message)); got != c.want {
			t.Errorf("%q in %q: got %t", c.value, c.message, got)
		}
	}
}
