package proof

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/proof/checker"
)

// shrink returns a small script that breaks the same rule: it leaves out, one by one, each element and optional field.
func shrink(script Script, breach *checker.Breach, prove func(Script) *checker.Breach) Script {
	if len(script.Rivals) > 0 {
		return script // It is small already, and with less it is no race.
	}
	deadline := time.Now().Add(5 * time.Second)
	for shrunk := true; shrunk; {
		shrunk = false
		for nth := 0; time.Now().Before(deadline); {
			candidate, skip := clone(script), nth
			if !simplify(reflect.ValueOf(&candidate).Elem(), &skip) {
				break
			}
			if b := proveIfSound(candidate, prove); b != nil && b.Rule == breach.Rule {
				script, shrunk = candidate, true
			} else {
				nth++
			}
		}
	}
	return script
}

func clone(script Script) (copied Script) {
	text, err := json.Marshal(script)
	if err == nil {
		err = json.Unmarshal(text, &copied)
	}
	if err != nil {
		panic(err)
	}
	return copied
}

// simplify makes one simplification beneath v, after skipping some, and reports whether there was one.
func simplify(v reflect.Value, skip *int) bool {
	due := func() bool { *skip--; return *skip < 0 }
	switch v.Kind() {
	case reflect.Pointer:
		return !v.IsNil() && simplify(v.Elem(), skip)
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			if len(keys) > 1 && due() {
				v.SetMapIndex(key, reflect.Value{})
				return true
			}
		}
	case reflect.Slice:
		for i := v.Len() - 1; i >= 0; i-- {
			if due() {
				v.Set(reflect.AppendSlice(v.Slice(0, i), v.Slice(i+1, v.Len())))
				return true
			}
		}
		for i := range v.Len() {
			if simplify(v.Index(i), skip) {
				return true
			}
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !field.IsExported() || value.IsZero() || slices.Contains([]string{"Name", "Queue", "Cards", "GPUs"}, field.Name) {
				continue
			}
			if strings.Contains(field.Tag.Get("json"), ",omit") && due() {
				value.SetZero()
				return true
			}
			if simplify(value, skip) {
				return true
			}
		}
	default:
	}
	return false
}

// proveIfSound passes over a script that shrinking has left naming what is not there, or asking for nothing.
func proveIfSound(script Script, prove func(Script) *checker.Breach) *checker.Breach {
	missing := func(name model.NodeName) bool {
		return !slices.ContainsFunc(script.Nodes, func(n model.Node) bool { return n.Name == name })
	}
	if len(script.Nodes) == 0 {
		return nil
	}
	unracked := slices.ContainsFunc(script.Nodes, func(n model.Node) bool { return n.Labels == nil })
	for _, step := range slices.Concat(script.Steps, script.Stream, script.Rivals) {
		switch {
		case step.Node != nil && (missing(step.Node.Name) || step.Node.Labels == nil), step.Occupy != nil && (missing(step.Occupy.Placement.Node) || step.Occupy.Placement.Resources["gpu"] == 0):
			return nil
		case step.Submit == nil:
		case len(step.Submit.Groups) == 0 || step.Submit.Groups[0].Optional || (unracked && step.Submit.Within == "rack"):
			return nil
		case slices.ContainsFunc(step.Submit.Groups, func(g model.Group) bool {
			asks := g.Shape.Resources
			return g.Shape.MIG == "" && asks["gpu"]+asks["gpuMemory"] == 0 && (g.Shape.Models != nil || asks["cpu"]+asks["memory"] == 0)
		}):
			return nil
		}
	}
	return prove(script)
}
