package testenv

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait. Only a broken system uses it up. A package may set its own before its tests run.
var Patience = 90 * time.Second

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Contains fails the test for each part that the text lacks.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// WantError ends the test unless there is an error that holds every part.
func WantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("want an error with %q, got: %v", part, err)
		}
	}
}

// Retry gives the last error if try does not succeed in time.
func Retry(try func() error) error {
	for deadline := time.Now().Add(Patience); ; {
		start := time.Now()
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		// A costly try pauses for longer, so that it leaves the cores to what it waits for.
		time.Sleep(min(20*time.Millisecond+2*time.Since(start), 200*time.Millisecond))
	}
}

// Eventually ends the test unless try succeeds in time.
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	Must(t, Retry(try))
}

// Await ends the test unless holds becomes true in time.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Eventually(t, func() error {
		if holds() {
			return nil
		}
		return errors.New("never happened: " + what)
	})
}
