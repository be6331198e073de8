package decode

// appendJSONB holds every string and number inside a value to the rules of text and numeric.
func (f *field) appendJSONB(dst, raw []byte) ([]byte, error) {
	var fault error
	var scratch []byte
	standard := true
	f.growth = 0
	s := scanner{visit: func(v value) {
		switch {
		case fault != nil:
		case v.kind == codedString:
			_, fault = v.text(&scratch)
		case v.kind == null && isNaN(v.raw), v.kind == number && isInfinity(v.raw):
			standard = false
		case v.kind == number:
			var d decimal
			d, fault = parseDecimal(v.raw)
			f.growth += max(0, d.printedLength()-len(v.raw))
		}
	}}
	if err := s.scanValue(raw, nil); err != nil {
		return dst, err
	}
	if !standard {
		raw = standardJSON(raw)
	}
	const version = 1
	return append(append(dst, version), raw...), fault
}
