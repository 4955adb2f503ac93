package sim

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/engine"
)

// play runs a scenario, and returns also its event lines.
func play(t *testing.T, file *config.File, options Options) (*Result, string) {
	t.Helper()
	var lines bytes.Buffer
	options.OnEvent = EventLines(&lines)
	result, err := Run(t.Context(), file, options)
	if err != nil {
		t.Fatalf("%v\n%s", err, tail(lines.String()))
	}
	return result, lines.String()
}

func tail(lines string) string { return lines[max(len(lines)-6000, 0):] }

func parse(t *testing.T, scenario string) *config.File {
	t.Helper()
	file, err := config.Parse("scenario.yaml", []byte(scenario))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func eachFile(t *testing.T, pattern string, test func(*testing.T, *config.File)) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no files match %s: %v", pattern, err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".yaml"), func(t *testing.T) {
			file, err := config.Load(path)
			if err != nil {
				t.Fatal(err)
			}
			test(t, file)
		})
	}
}

func meetsItsExpectations(t *testing.T, file *config.File) {
	if result, lines := play(t, file, Options{}); len(result.Unmet) > 0 {
		t.Errorf("%v\n%s", result.Unmet, tail(lines))
	}
}

func TestCases(t *testing.T) { eachFile(t, "testdata/cases/*.yaml", meetsItsExpectations) }

func TestPolicy(t *testing.T) { eachFile(t, "testdata/policy/*.yaml", meetsItsExpectations) }

func TestRunsRepeatAndAgreeWithTheExhaustiveEngine(t *testing.T) {
	eachFile(t, "testdata/*/*.yaml", func(t *testing.T, file *config.File) {
		_, first := play(t, file, Options{})
		if _, second := play(t, file, Options{}); first != second {
			t.Error("a second run gave other events")
		}
		if _, exhaustive := play(t, file, Options{Engine: engine.Options{Exhaustive: true}}); first != exhaustive {
			t.Error("the exhaustive engine gave other events")
		}
	})
}
