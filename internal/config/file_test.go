package config

import (
	"path/filepath"
	"testing"
)

func TestEveryCaseLoads(t *testing.T) {
	paths, _ := filepath.Glob("../sim/testdata/cases/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range paths {
		file, err := Load(path)
		if err != nil || len(file.Jobs) == 0 || len(file.Expect) == 0 || len(file.Warnings) > 0 {
			t.Errorf("%s: %v, %+v", path, err, file)
		}
	}
}
