package definition

import (
	"errors"
	"fmt"
	"strings"
)

// PatternPart is one step of a strftime pattern: a directive's letter, or else one byte to be matched as it is.
type PatternPart struct{ Verb, Literal byte }

const patternVerbs = "YymbdjaHIpMSfz"

// patternAliases spells the remaining directives in terms of patternVerbs.
var patternAliases = map[byte]string{
	'F': "%Y-%m-%d", 'D': "%m/%d/%y", 'T': "%H:%M:%S", 'R': "%H:%M", 'r': "%I:%M:%S %p",
	'B': "%b", 'h': "%b", 'A': "%a", 'e': "%d", 'k': "%H", 'l': "%I", 'P': "%p", 'Z': "%z",
}

// SplitPattern takes a strftime pattern apart. Its errors read on from the quoted pattern.
func SplitPattern(pattern string) ([]PatternPart, error) {
	var parts []PatternPart
	for rest := pattern; rest != ""; {
		if rest[0] != '%' {
			parts, rest = append(parts, PatternPart{Literal: rest[0]}), rest[1:]
			continue
		}
		// These flags only say how a part is padded or punctuated, and any way is read.
		if rest = strings.TrimLeft(rest[1:], "-_:"); rest == "" {
			return nil, errors.New("ends in a lone %; write %% for a percent sign")
		}
		switch verb := rest[0]; {
		case verb == '%':
			parts = append(parts, PatternPart{Literal: '%'})
		case strings.IndexByte(patternVerbs, verb) >= 0:
			parts = append(parts, PatternPart{Verb: verb})
		case patternAliases[verb] != "":
			expanded, _ := SplitPattern(patternAliases[verb])
			parts = append(parts, expanded...)
		case verb == 's':
			return nil, errors.New("holds %s; write epoch_s as the whole format")
		default:
			return nil, fmt.Errorf("holds the unknown directive %q; use %%Y %%y %%m %%b %%d %%j %%a %%H %%I %%p %%M %%S %%f or %%z",
				"%"+string([]rune(rest)[0]))
		}
		rest = rest[1:]
	}
	return parts, nil
}

// checkPattern refuses a pattern that would leave part of a time to be guessed.
func checkPattern(pattern string) error {
	parts, err := SplitPattern(pattern)
	if err != nil {
		return err
	}
	count := func(verbs string) (n int) {
		for _, part := range parts {
			if strings.IndexByte(verbs, part.Verb) >= 0 {
				n++
			}
		}
		return n
	}
	for _, verbs := range []string{"Yy", "mbj", "dj", "HI", "M", "S", "f", "p", "z"} {
		if count(verbs) > 1 {
			return errors.New("reads one part of a time twice; %m is the month and %M the minute")
		}
	}
	switch {
	case count("Yy") == 0:
		return errors.New("has no year; add %Y, and list several columns in `from` if the date is kept apart")
	case count("d") > count("mb"):
		return errors.New("has a day but no month; %m is the month and %M the minute")
	case count("I") != count("p"):
		return errors.New("needs %I and %p together; use %H alone for a 24-hour clock")
	case count("f") > count("S"), count("S") > count("M"), count("M") > count("HI"), count("HI") > count("dj"):
		return errors.New("skips a part; %f needs %S, %S needs %M, %M needs an hour, and an hour needs a day")
	}
	return nil
}
