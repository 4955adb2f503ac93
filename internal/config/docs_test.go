package config

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func manual(t *testing.T) string {
	t.Helper()
	var text string
	for _, page := range []string{"configuration", "simulator"} {
		data, err := os.ReadFile("../../docs/" + page + ".md")
		if err != nil {
			t.Fatal(err)
		}
		text += string(data)
	}
	return text
}

// allKeys adds the keys of t and of all that it holds.
func allKeys(t reflect.Type, keys map[string]bool, seen map[reflect.Type]bool) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if seen[t] || isScalar(t) || t == reflect.TypeFor[yaml.Node]() {
		return
	}
	seen[t] = true
	for key, field := range schemaOf(t).fields {
		keys[key] = true
		// These sections are described on the pages of the programs that read them.
		if key != "host" && key != "server" && key != "kubernetes" {
			allKeys(field.Type, keys, seen)
		}
	}
}

func TestTheManualHasEveryKeyAndNoOther(t *testing.T) {
	keys, documented := map[string]bool{}, map[string]bool{}
	allKeys(reflect.TypeFor[document](), keys, map[reflect.Type]bool{})
	inKeyTable := false
	for line := range strings.Lines(manual(t)) {
		if inKeyTable = strings.HasPrefix(line, "| Key |") || (inKeyTable && strings.HasPrefix(line, "|")); !inKeyTable {
			continue
		}
		for _, quoted := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(strings.Split(line, "|")[1], -1) {
			for key := range strings.SplitSeq(quoted[1], ".") {
				if documented[key] = true; !keys[key] {
					t.Errorf("the manual has the key %s, and the code does not", quoted[1])
				}
			}
		}
	}
	for key := range keys {
		if !documented[key] {
			t.Errorf("the key %s needs a row in docs/configuration.md", key)
		}
	}
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```(yaml|json|csv)\n(.*?)```").FindAllStringSubmatch(manual(t), -1)
	if !slices.ContainsFunc(blocks, func(block []string) bool { return block[1] == "yaml" }) {
		t.Fatal("no examples")
	}
	for _, block := range blocks {
		var err error
		if block[1] == "csv" {
			_, err = Parse("", nil, csvFile(block[2]))
		} else {
			_, err = Parse("example", []byte(block[2]))
		}
		if err != nil {
			t.Errorf("%v\n%s", err, block[2])
		}
	}
}
